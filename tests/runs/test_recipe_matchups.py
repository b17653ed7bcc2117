import numpy as np
import pandas as pd
import xarray as xr
from numpy.testing import assert_allclose

import geoseg


def buoys(archive, days):
    """Readings of two moorings on the map and one off it."""
    sst = archive.scenes.sst
    places = {
        "=A1": (float(sst.lon[40]), float(sst.lat[10])),
        "007": (float(sst.lon[50]), float(sst.lat[20])),
    }
    rows = [
        (name, sst.time.values[day - 1] + np.timedelta64(1, "h"), lat, lon, 20 + day / 7)
        for day in days
        for name, (lon, lat) in {**places, "far": (0, 0)}.items()
    ]
    pd.DataFrame(rows, columns=["platform", "time", "lat", "lon", "temp"]).to_csv(
        archive.folder / "buoys.csv"
    )
    return {"matchup": archive.folder / "buoys.csv"}


def test_a_recipe_scores_as_the_function_does_and_matches_only_what_is_new(archive):
    archive.deliver(1, 2, 3)
    assert archive.days(archive.run(buoys(archive, [1, 2])), "matchups") == [1, 2]
    outputs = buoys(archive, [1, 2, 3])
    assert archive.days(archive.run(outputs), "matchups") == [3]
    direct = geoseg.matchup(str(archive.out / "maps"), outputs["matchup"]).scores
    assert_allclose(pd.read_csv(archive.out / "matchup-scores.csv", index_col=0), direct, atol=1e-4)
    assert not archive.run(buoys(archive, [3])).made
    assert list(pd.read_csv(archive.out / "matchups.csv", dtype=str).platform) == ["'=A1", "007"] * 3


def test_readings_correct_only_the_maps_near_them_and_a_map_keeps_those_that_have_gone(archive):
    archive.deliver(1, 2, 5)
    method = {"time_window": 1, "insitu": buoys(archive, [1, 2])["matchup"]}
    assert not archive.run(method=method).failed
    direct = geoseg.segment(geoseg.open_scene(archive.folder / "in"), **method)
    for step, day in enumerate((1, 2, 5)):
        assert_allclose(xr.load_dataset(archive.map(day)).estimate[0], direct.estimate[step], atol=1e-4)
    buoys(archive, [2, 5])
    assert archive.days(archive.run(method=method)) == [5]
    method["insitu"].unlink()
    summary = archive.run(method=method)
    assert (summary.made, summary.failed[0]["file"]) == ([], "method.insitu")


def test_a_buoy_deleted_from_days_that_its_file_still_covers_leaves_the_maps(archive):
    archive.deliver(1, 2)
    method = {"time_window": 1, "insitu": buoys(archive, [1, 2])["matchup"]}
    archive.run(method=method)
    table = pd.read_csv(method["insitu"], dtype=str)
    table[table.platform != "007"].to_csv(method["insitu"], index=False)
    assert archive.days(archive.run(method=method)) == [1, 2]
    direct = geoseg.segment(geoseg.open_scene(archive.folder / "in"), **method)
    assert_allclose(xr.load_dataset(archive.map(1)).estimate[0], direct.estimate[0], atol=1e-4)


def test_a_buoys_oldest_readings_may_expire_while_another_record_stays_whole(archive):
    archive.deliver(1, 2)
    method = {"time_window": 1, "insitu": buoys(archive, [1, 2])["matchup"]}
    archive.run(method=method)
    table = pd.read_csv(method["insitu"], dtype=str)
    table.drop(table.index[table.platform == "007"][0]).to_csv(method["insitu"], index=False)
    assert not archive.run(method=method).made


def test_readings_that_cannot_be_read_do_not_stop_the_maps(archive):
    archive.deliver(1)
    summary = archive.run({"matchup": {"readings": "absent.csv", "positions": {41025: [-75, 35]}}})
    assert archive.days(summary) == [1]
    assert "absent.csv does not exist" in summary.failed[0]["error"]
