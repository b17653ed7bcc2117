"""Each score, against a value worked out another way."""

import numpy as np
import pytest
import xarray as xr
from rasterio.fill import fillnodata
from scipy.spatial import KDTree

import geoseg
from geoseg.synthetic import fractal_clouds, persistent_clouds

ROWS, COLUMNS = np.indices((60, 80))
STEP = xr.DataArray(20 + 2 * np.tanh((COLUMNS - 40) / 2), dims=("y", "x"), attrs={"units": "degC"})
CLOUD = fractal_clouds(STEP.shape, 0.35, np.random.default_rng(0))


def rms(values):
    return np.sqrt(np.nanmean(np.square(values)))


@pytest.mark.parametrize(("offset", "one", "two"), [(0.45, 1, 1), (-0.55, 0, 1), (1.05, 0, 0)])
def test_an_offset_is_bias_and_the_bar_includes_the_noise(oracle, offset, one, two):
    oracle(STEP + offset)
    ours = geoseg.validate(STEP.where(~CLOUD), samples=3, skies=[]).table.loc["all", "geoseg"]
    expected = {"bias": offset, "rmse": abs(offset), "gradient_error": 0, "stated_error": 0.5}
    expected |= {"within_1sd": one, "within_2sd": two}
    assert ours.drop("pixels").to_dict() == pytest.approx(expected, abs=1e-4)


def test_a_tilt_is_gradient_error_in_kelvin_a_kilometre(oracle):
    coords = {"lat": 60 + np.arange(60) / 100, "lon": -30 + np.arange(80) / 100}
    field = STEP.rename(y="lat", x="lon").assign_coords(coords)
    oracle(field + 0.01 * COLUMNS)
    slopes = geoseg.validate(field, samples=3, skies=[]).table.gradient_error
    assert slopes["5-10 km", "geoseg"] == pytest.approx(0.01 / (1.112 * np.cos(np.radians(60.3))), rel=0.05)


def test_depths_are_distances_to_the_nearest_pixel_shown(oracle):
    oracle(STEP + 0.01 * ROWS)
    report = geoseg.validate(STEP.where(~CLOUD), samples=1, skies=[])
    hidden = np.argwhere(report.example.error.notnull().values)
    depth = KDTree(np.argwhere(report.example.observation.notnull().values)).query(hidden)[0]
    ours = report.table.xs("geoseg", level="method")
    for low, high in ((0, 2), (2, 5), (5, 10)):
        rows = hidden[(depth > low) & (depth <= high), 0]
        assert ours.pixels[f"{low}-{high} px"] == rows.size
        assert ours.rmse[f"{low}-{high} px"] == pytest.approx(rms(0.01 * rows), rel=1e-4)
    assert ours.pixels.iloc[2:].sum() == ours.pixels["all"] == len(hidden)


def test_fronts_are_where_the_observations_are_steep(oracle):
    oracle(STEP + (abs(COLUMNS - 40) < 12))
    bias = geoseg.validate(STEP, samples=5, skies=[]).table.bias
    assert bias["fronts", "geoseg"] > 0.95
    assert bias["all", "geoseg"] < 0.5


def test_gdal_gets_the_same_pixels_and_its_better_smoothing(oracle):
    oracle(STEP)
    report = geoseg.validate(STEP.where(~CLOUD), samples=1, skies=[])
    shown, hidden = report.example.observation.values, report.example.error.notnull().values
    fills = [fillnodata(np.nan_to_num(shown), np.isfinite(shown), 200, passes) for passes in (0, 20)]
    best = min(rms((fill - STEP.values)[hidden]) for fill in fills)
    assert report.table.rmse["all", "gdal"] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("past_only", "bias"), [(False, 1.0), (True, -2.0)])
def test_persistence_is_the_nearest_view_that_the_cloud_leaves(oracle, past_only, bias):
    days = np.array([-3, -2, -0.125, 0, 1, 4])
    times = np.datetime64("2025-01-10", "ns") + (days * 24).astype("m8[h]")
    warming = (xr.DataArray(days, {"time": times}) + STEP).assign_attrs(STEP.attrs)
    clouds = persistent_clouds(warming.shape, 0.4, np.random.default_rng(0), 0)
    clouds[1:5] = False
    oracle(warming)
    report = geoseg.validate(
        warming.where(~clouds), samples=1, skies=[], times="2025-01-10", past_only=past_only
    )
    assert report.table.bias["all", "persistence"] == pytest.approx(bias, abs=1e-4)


def test_unflagged_cloud_and_unfilled_pixels_are_left_out_and_counted(oracle):
    oracle(STEP.where(ROWS % 20 != 0))
    speckled = STEP.where((ROWS % 12 != 3) | (COLUMNS % 12 != 3), 8.0)
    report = geoseg.validate(speckled, samples=1, skies=[])
    hidden = report.example.observation.isnull().values
    assert report.table.rmse["all", "geoseg"] < 1e-4
    assert f"{(hidden & (speckled.values == 8)).sum()} more pixels are left out as unflagged" in str(report)
    assert f"{hidden[::20].sum()} more pixels are left out because" in str(report)


def test_chlorophyll_is_scored_as_a_ratio(oracle):
    field = np.exp(STEP - 20).assign_attrs(units="mg m-3", scale="log")
    oracle(2 * field)
    report = geoseg.validate(field, samples=1, skies=[])
    assert report.units == "ln ratio"
    assert report.table.rmse["all", "geoseg"] == pytest.approx(np.log(2), rel=1e-4)


def test_fahrenheit_scores_are_those_in_kelvin_scaled(stack):
    fahrenheit = geoseg.observations.convert(stack, "degF")
    kelvin, other = (geoseg.validate(data, samples=2, skies=[]) for data in (stack, fahrenheit))
    assert (kelvin.units, other.units) == ("K", "°F")
    np.testing.assert_allclose(other.table.rmse["all"], 1.8 * kelvin.table.rmse["all"], rtol=0.01)


def test_geoseg_beats_both_peers_on_real_clouds(shared):
    overall = geoseg.validate(
        geoseg.open_scene(shared / "data/alboran_avhrr.nc"), samples=5, skies=[]
    ).table.loc["all"]
    assert overall.rmse.idxmin() == "geoseg"
    assert overall.within_2sd["geoseg"] > 0.85


def test_error_that_all_pixels_share_is_left_out_of_the_error_bar(stack):
    """A sensor whose stated error is nearly all a common bias is scored as if it had stated none of it."""
    plain, biased = (
        geoseg.validate(stack, samples=2, skies=[], observation_error=error).table.loc["all", "geoseg"]
        for error in (None, 3.0)
    )
    assert biased.stated_error == pytest.approx(plain.stated_error, rel=0.35)
