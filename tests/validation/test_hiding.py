"""What is hidden, from whom, and how much is read."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import geoseg
from geoseg.synthetic import meander


def test_the_cloud_is_another_times_and_stays_for_six_hours(stack, spy):
    hourly = stack.assign_coords(time=stack.time.values[0] + np.array([0, 3, 6, 9, 30, 60], "m8[h]"))
    report = geoseg.validate(
        hourly, samples=1, skies=[], times=[hourly.time.values[0]], observation_error=0.2
    )
    (trial,), ((shown, _),) = report.trials.itertuples(), spy
    cloud = hourly.sel(time=trial.cloud_time).isnull() & shown.sea
    assert trial.cloud == "borrowed"
    assert np.datetime64(trial.cloud_time) > hourly.time.values[2]
    np.testing.assert_array_equal(shown.sst[:3], hourly[:3].where(~cloud.drop_vars("time")))
    np.testing.assert_array_equal(shown.sst[3:], hourly[3:])
    assert np.isnan(shown.observation_error.values[0][cloud]).all()
    assert 0.2 <= trial.pixels / int(hourly[0].count()) <= 0.7


def test_the_estimate_does_not_depend_on_the_hidden_values(stack):
    options = {"samples": 1, "times": [stack.time.values[2]]}
    first = geoseg.validate(stack, **options)
    changed = stack.copy()
    changed.values[2][first.example.error.notnull()] += 1
    second = geoseg.validate(changed, **options)
    np.testing.assert_array_equal(first.example.estimate, second.example.estimate)
    np.testing.assert_allclose(second.table.bias["all"], first.table.bias["all"] - 1, atol=1e-4)


def test_the_estimate_is_the_one_that_segment_gives_the_whole_stack(stack):
    report = geoseg.validate(stack, samples=1, skies=[], times=[stack.time.values[2]])
    shown = stack.copy()
    shown.values[2] = report.example.observation.values
    np.testing.assert_allclose(report.example.estimate, geoseg.segment(shown).estimate[2], atol=0.01)


def test_a_single_scene_is_hidden_under_its_own_cloud_shifted(stack, spy):
    scene = stack[0].drop_vars(["time", "lat", "lon"]).rename(lat="row", lon="column")
    report = geoseg.validate(scene, samples=1, skies=[])
    gaps, shown = scene.isnull().values, spy[0][0].sst.isnull().values
    assert any((shown == gaps | np.roll(gaps, shift, (0, 1))).all() for shift in np.ndindex(gaps.shape))
    assert list(report.trials.cloud) == ["shifted"]
    assert list(report.table.loc["all"].index) == ["geoseg", "gdal"]
    assert report.length == "px"


def test_gap_free_input_gets_synthetic_cloud_and_says_so():
    analysis = meander(shape=(48, 64), days=3, cloud=0, seed=1).sst
    analysis[:, :, :12] = np.nan  # land that no mask knows of is not cloud
    report = geoseg.validate(analysis, samples=2, skies=[])
    assert set(report.trials.cloud) == {"synthetic"}
    assert "gap-free" in str(report)


def test_the_seed_repeats_the_experiment_and_the_input_is_left_alone(stack):
    before = stack.copy()
    first, again, other = (
        geoseg.validate(stack, samples=2, skies=[], seed=seed).to_dict() for seed in (3, 3, 4)
    )
    assert first == again
    assert first["trials"] != other["trials"]
    xr.testing.assert_identical(stack, before)


def test_lazy_and_transposed_input_score_as_plain_input_does(stack):
    plain = geoseg.validate(stack, samples=2, skies=[]).table
    other = geoseg.validate(
        stack.transpose("lon", "time", "lat").expand_dims("zlev").chunk(), samples=2
    ).table
    np.testing.assert_allclose(other, plain, atol=1e-3)


def test_a_large_file_that_xarray_opened_is_left_on_disk(stack, tmp_path, monkeypatch, spy):
    plain = geoseg.validate(stack, samples=1, skies=[]).table
    stack.to_netcdf(tmp_path / "large.nc")
    monkeypatch.setattr("geoseg.validation.archive._SMALL", 100)
    with xr.open_dataset(tmp_path / "large.nc") as opened:
        np.testing.assert_allclose(geoseg.validate(opened, samples=1, skies=[]).table, plain, atol=1e-3)
    assert spy[-1][0].sst.chunksizes["time"] == (1,) * 6


def test_a_long_archive_of_huge_scenes_is_sampled_and_not_read(stack):
    read = set()

    def block(block_id=None):
        read.add(block_id)
        return np.tile(stack.values[block_id[0] % 6], (1, 6, 4))[:, :256]

    chunks = ((1,) * 300, (256,) * 3, (256,) * 3)
    values = da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0, 0), "f4"))
    days = np.datetime64("2020-01-01", "ns") + np.arange(300).astype("m8[D]")
    archive = xr.DataArray(values, {"time": days}, ("time", "y", "x"), attrs=stack.attrs)
    report = geoseg.validate(archive, samples=2, skies=[], size=256, time_window=2)
    assert len(read) <= 2 * (4 + 16 + 5)
    assert report.trials.time[0] < "2020-05-30" <= report.trials.time[1]
    assert "2 of 300 times" in report.notes[0]
    assert "of the map's 9 tiles" in report.notes[0]


def test_cloud_hides_every_infrared_sensor_but_not_the_microwave(stack, spy):
    truth = meander(shape=(48, 64), days=6, cloud=0.4, seed=1).truth.assign_attrs(stack.attrs)
    microwave = truth.coarsen(lat=8, lon=8).mean()
    report = geoseg.validate([microwave, stack, truth], samples=1, skies=[])
    hidden, time = report.example.error.notnull().values, report.trials.time[0]
    first, second, wide = (scene.sst.sel(time=time).values[hidden] for scene in spy[0][0])
    assert np.isnan(first).all()
    assert np.isnan(second).all()
    assert np.isfinite(wide).mean() > 0.9


@pytest.mark.parametrize(
    "options", [{"past_only": True, "edge_threshold": 0.1}, {"time_window": 0}, {"method": "quadtree"}]
)
def test_options_reach_segment_and_the_report(stack, spy, options):
    report = geoseg.validate(stack, samples=1, skies=[], **options)
    assert options.items() <= spy[0][1].items()
    assert options.items() <= report.to_dict()["settings"].items()


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda sst: sst * np.nan, {}, "0 clear sea pixels"),
        (lambda sst: sst[0, 0], {}, "needs maps"),
        (lambda sst: sst.expand_dims(depth=2), {}, "2 values of depth"),
        (lambda sst: "scene.nc", {}, "xarray"),
        (lambda sst: [], {}, "empty"),
        (lambda sst: sst[0].drop_vars("time"), {"times": "1D"}, "no dates"),
        (lambda sst: sst, {"samples": 0}, "samples is 0"),
        (lambda sst: sst, {"skies": ["fog"]}, "no sky called 'fog'"),
        (lambda sst: sst, {"mean_over": "1D"}, "cannot score a mean"),
        (lambda sst: sst, {"seed": -1}, "seed is -1"),
        (lambda sst: sst, {"hours": np.nan}, "hours is nan"),
        (lambda sst: sst, {"smoothnes": 2}, "no parameter .smoothnes."),
    ],
)
def test_bad_input_is_refused_with_its_cause(stack, change, options, words):
    with pytest.raises(geoseg.GeosegError, match=words):
        geoseg.validate(change(stack), **options)
