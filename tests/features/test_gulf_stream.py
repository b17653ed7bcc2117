import json

import numpy as np
import pyproj
import pytest
import shapely
import xarray as xr

import geoseg
from geoseg import GeosegError
from geoseg.features import GULF_STREAM, Corridor
from geoseg.synthetic import meander, ring_matches, wall_errors


@pytest.fixture(scope="module")
def result(ocean, as_result):
    return as_result(ocean.truth)


@pytest.fixture(scope="module")
def walls(result):
    return geoseg.gulf_stream(result)


def points(wall):
    return np.column_stack([wall.lon, wall.lat])


def degrees_apart(first, second):
    return shapely.distance(shapely.points(first), shapely.LineString(second)).mean()


def test_north_wall_follows_the_whole_truth_and_doubles_back(ocean, walls):
    assert wall_errors(walls.north, ocean).error_km.mean() < 1.5
    assert degrees_apart(ocean.north_wall[0].values, points(walls.north[0])) < 0.02
    assert (np.diff(walls.north[0].lon) < 0).sum() > 5
    assert shapely.LineString(points(walls.north[0])).is_simple


def test_south_wall_follows_the_weak_front(ocean, walls):
    assert wall_errors(walls.south, ocean).error_km.mean() < 4


def test_a_stronger_shelf_front_is_not_taken_for_the_wall(as_result):
    lat, lon = np.arange(33, 41, 0.05), np.arange(-72, -62, 0.05)
    wall = 37.5 + 0.5 * np.sin(lon)
    field = 20 - 1.5 * np.tanh((lat[:, None] - wall) / 0.1) - 4 * np.tanh((lat[:, None] - 39.5) / 0.1)
    found = geoseg.gulf_stream(as_result(xr.DataArray(field, {"lat": lat, "lon": lon})))
    assert degrees_apart(points(found.north[0]), np.column_stack([lon, wall])) < 0.02
    assert found.south[0].reason
    assert found.__geo_interface__["features"][0]["properties"]["time"] is None


def test_rings_are_found_with_their_size_contrast_and_identity(ocean, walls):
    true = ring_matches(walls.rings, ocean)
    assert sorted(true) == sorted(ocean.ring_id.values.ravel())
    assert len({(ring.id, number) for ring, number in zip(walls.rings, true, strict=True)}) == 4
    for ring, number in zip(walls.rings, true, strict=True):
        assert ring.radius_km == pytest.approx(ocean.ring_radius[number - 1].item(), rel=0.12)
        assert ring.contrast == pytest.approx(ocean.ring_contrast[number - 1].item(), abs=0.7)


def test_identities_outlive_saved_geojson_and_a_day_without_rings(result, walls):
    previous, numbers = None, []
    for day in range(4):
        today = result.isel(time=[day])
        today = today.assign(estimate=today.estimate * np.nan) if day == 2 else today
        found = geoseg.gulf_stream(today, previous=previous)
        previous = json.loads(json.dumps(found.__geo_interface__, allow_nan=False))
        numbers.append([ring.id for ring in found.rings])
    assert numbers[2] == []
    assert numbers[3] == [ring.id for ring in walls.rings[-4:]]


def test_rerun_keeps_its_numbers_and_a_later_year_gets_new_ones(result, walls):
    again = geoseg.gulf_stream(result.isel(time=[1]), previous=walls)
    assert [ring.id for ring in again.rings] == [ring.id for ring in walls.rings[4:8]]
    later = result.isel(time=[0]).assign_coords(time=[np.datetime64("2026-04-01", "ns")])
    assert sorted(ring.id for ring in geoseg.gulf_stream(later, previous=walls).rings) == [5, 6, 7, 8]


def test_hidden_points_are_inferred_and_have_larger_errors(result):
    hidden = abs(result.lon + 65) < 1
    cloudy = result.assign(
        status=result.status.where(~hidden, 1), uncertainty=result.uncertainty.where(~hidden, 2)
    )
    wall = geoseg.gulf_stream(cloudy).north[0]
    under, clear = abs(wall.lon + 65) < 0.9, abs(wall.lon + 65) > 1.3
    assert not wall.observed[under].any()
    assert wall.observed[clear].all()
    assert np.median(wall.position_error_km[under]) > 3 * np.median(wall.position_error_km[clear])


def test_a_front_is_not_vouched_for_when_cloud_beside_it_may_hide_the_stream(as_result):
    lat, lon = np.arange(33, 41, 0.05), np.arange(-72, -62, 0.05)
    weak = as_result(
        xr.DataArray(20 - np.tanh((lat[:, None] - 36 + 0 * lon) / 0.1), {"lat": lat, "lon": lon})
    )
    hidden = (weak.lat > 36.4) & (weak.lon > -67)
    cloudy = weak.assign(status=weak.status.where(~hidden, 1), uncertainty=weak.uncertainty.where(~hidden, 2))
    wall = geoseg.gulf_stream(cloudy).north[0]
    assert wall.observed[wall.lon < -68].all() and not wall.observed[wall.lon > -66].any()
    assert np.median(wall.position_error_km[wall.lon > -66]) > 100


def test_doubt_runs_on_under_cloud_and_takes_the_warm_rings_with_it(as_result):
    lat, lon = np.arange(33, 41, 0.05), np.arange(-72, -62, 0.05)
    ring = 1.6 * (np.hypot(lat[:, None] - 37.5, 0.8 * (lon + 64.5)) < 0.5)
    weak = as_result(xr.DataArray(20 - np.tanh((lat[:, None] - 36) / 0.1) + ring, {"lat": lat, "lon": lon}))
    assert [found.kind for found in geoseg.gulf_stream(weak).rings] == ["warm_ring"]
    # All the cold side is hidden, but only the far north-east is unsure enough to be the stream.
    unsure = (weak.lat > 38.2) & (weak.lon > -66)
    status, uncertainty = weak.status.where(weak.lat < 36.4, 1), weak.uncertainty.where(~unsure, 2)
    found = geoseg.gulf_stream(weak.assign(status=status, uncertainty=uncertainty))
    wall = found.north[0]
    assert not wall.observed[wall.lon > -68].any() and wall.observed[wall.lon < -71].all()
    assert not found.rings


@pytest.mark.parametrize(
    "change",
    [
        lambda r: r.isel(lat=slice(None, None, -1)),
        lambda r: r.transpose("lon", "time", "lat"),
        lambda r: r.assign_coords(lon=r.lon + 360),
        lambda r: r.isel(time=[2, 0, 3, 1]),
        lambda r: r.chunk(time=1, lat=50),
        lambda r: r.expand_dims(zlev=[0.0]),
        lambda r: r.assign(estimate=(1.8 * r.estimate + 32).assign_attrs(units="degF")),
    ],
)
def test_layout_and_units_do_not_move_the_wall(result, walls, change):
    np.testing.assert_allclose(
        points(geoseg.gulf_stream(change(result)).north[0]), points(walls.north[0]), atol=2e-3
    )


def test_projected_grid_gives_the_same_wall(ocean, as_result):
    crs = pyproj.CRS("+proj=lcc +lat_1=30 +lat_2=50 +lat_0=37 +lon_0=-65")
    x, y = np.arange(-550e3, 550e3, 5e3), np.arange(400e3, -400e3, -5e3)
    lon, lat = (xr.DataArray(v, dims=("y", "x")) for v in pyproj.Proj(crs)(*np.meshgrid(x, y), inverse=True))
    field = ocean.truth[:1].interp(lon=lon, lat=lat).drop_vars(["lon", "lat"])
    found = geoseg.gulf_stream(as_result(field).assign_coords(x=x, y=y, crs=((), 0, crs.to_cf())))
    assert wall_errors(found.north, ocean).error_km.mean() < 2
    assert found.north[0].length_km > 1500


def test_mirrored_current_on_the_date_line_is_traced_and_cut_there(result, walls):
    shift = 180 - walls.rings[0].centre[0]
    mirrored = result.isel(time=[0]).assign_coords(lat=-result.lat.values, lon=result.lon.values + shift)
    corridor = Corridor(
        [((lon + shift + 180) % 360 - 180, -lat) for lon, lat in GULF_STREAM.axis], 800, "left"
    )
    found = geoseg.gulf_stream(mirrored, corridor=corridor)
    back = np.column_stack([(found.north[0].lon - shift + 180) % 360 - 180, -found.north[0].lat])
    assert degrees_apart(back, points(walls.north[0])) < 0.01
    features = found.__geo_interface__["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert {"MultiLineString", "MultiPolygon"} <= {shape.geom_type for shape in shapes}
    assert all(shape.is_valid and shape.length < 40 for shape in shapes)
    assert abs(shapely.get_coordinates(shapes)[:, 0]).max() == 180
    assert len(features[0]["properties"]["observed"]) == shapely.get_num_coordinates(shapes[0])


def test_wall_crosses_the_seam_of_a_global_grid(as_result):
    lat, lon = np.arange(25, 45, 0.25), np.arange(0.125, 360, 0.25)
    field = 20 - 3 * np.tanh((lat[:, None] - 35 - np.sin(np.radians(60 * lon))) / 0.3)
    result = as_result(xr.DataArray(field, {"lat": lat, "lon": lon}))
    wall = geoseg.gulf_stream(result, corridor=Corridor([(-8, 35), (8, 35)])).north[0]
    assert wall.lon.min() < -7 and wall.lon.max() > 7
    assert abs(wall.lat - 35 - np.sin(np.radians(60 * wall.lon))).mean() < 0.1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda f: f.assign_coords(lon=f.lon.values + 100), "outside"),
        (lambda f: f * np.nan, "no estimate"),
        (lambda f: 0 * f + 25, "no front"),
        (lambda f: 0.1 * f, "contrast"),
        (lambda f: 0 * f + 70 - 1.5 * f.lat, "contrast"),
        (lambda f: f[..., :10], "100 km"),
    ],
)
def test_undetermined_wall_gives_its_reason(ocean, as_result, change, reason):
    found = geoseg.gulf_stream(as_result(change(ocean.truth[:1])))
    north, south = found.__geo_interface__["features"]
    assert north["geometry"] is south["geometry"] is None
    assert north["properties"]["status"] == "undetermined"
    assert reason in north["properties"]["reason"]
    assert found.latitudes([-65]).isnull().all()
    assert len(found.to_geopandas()) == 2


@pytest.mark.parametrize("size", [0.2, 1])
def test_pure_noise_has_no_wall_and_no_ring(ocean, size):
    noise = 20 + size * np.random.default_rng(0).normal(size=ocean.sst.shape)
    found = geoseg.gulf_stream(geoseg.segment(ocean.sst.copy(data=noise).where(ocean.sst.notnull())))
    assert not found.rings
    assert all(wall.reason for wall in found.north)


def test_wall_and_rings_are_traced_through_cloud():
    ocean = meander(seed=2)
    found = geoseg.gulf_stream(geoseg.segment(ocean.sst))
    errors = wall_errors(found.north, ocean)
    assert errors.error_km[errors.observed].mean() < 4
    assert np.mean(errors.error_km < 2 * errors.stated_km) > 0.85
    assert np.count_nonzero(ring_matches(found.rings, ocean)) > 0.8 * ocean.ring_id.size


def test_latitude_table_gives_the_first_crossing(ocean, walls):
    lon, lat = ocean.north_wall[0].values.T
    table = walls.latitudes([-66.5, 297.5, -40]).sel(wall="north_wall")[0]
    np.testing.assert_allclose(
        table, [lat[np.argmax(lon > -66.5)], lat[np.argmax(lon > -62.5)], np.nan], atol=0.05
    )
    assert walls.latitudes().lon.values.tolist() == np.arange(-71.5, -58, 0.5).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: geoseg.gulf_stream(r.estimate), "segment first"),
        (lambda r: geoseg.gulf_stream(r, corridor="nile"), "kuroshio"),
        (lambda r: geoseg.gulf_stream(r, previous={"features": [1]}), "previous"),
        (lambda r: geoseg.gulf_stream(r.expand_dims(member=2)), "member"),
        (lambda r: geoseg.gulf_stream(r.drop_vars(["lat", "lon"])), "no place"),
        (
            lambda r: geoseg.gulf_stream(r.assign(estimate=r.estimate.assign_attrs(units="mg m-3"))),
            "temperature",
        ),
        (lambda r: Corridor([(35, 140), (35, 150)]), "latitude"),
        (lambda r: Corridor(GULF_STREAM.axis, 400_000), "width"),
        (lambda r: Corridor(GULF_STREAM.axis, 400, "south"), "downstream"),
    ],
)
def test_bad_input_names_its_remedy(result, call, message):
    with pytest.raises(GeosegError, match=message):
        call(result)
