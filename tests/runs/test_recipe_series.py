import numpy as np
import pandas as pd
import pytest

import geoseg

PLACES = {"b": [-66, 36], 41001: [-70, 35]}


def test_the_table_grows_with_the_maps_and_holds_what_extract_gives(archive):
    outputs = {"series": {"at": PLACES, "above": 20}}
    archive.deliver(1, 2)
    assert not archive.run(outputs).failed
    archive.deliver(5)
    assert archive.days(archive.run(outputs), "series") == [5]
    table = pd.read_csv(archive.out / "series.csv")
    expected = geoseg.extract([archive.map(day) for day in (1, 2, 5)], PLACES, above=20).to_dataframe()
    assert table.place.tolist() == ["b", "41001"] * 3
    names = ["estimate", "uncertainty", "observed_share", "probability"]
    np.testing.assert_allclose(table[names], expected[names], rtol=1e-6, atol=1e-20)
    written = (archive.out / "series.csv").stat().st_mtime_ns
    assert not archive.run(outputs).made
    assert (archive.out / "series.csv").stat().st_mtime_ns == written


def test_a_file_of_places_is_found_beside_the_recipe_and_its_changes_are_followed(archive):
    archive.deliver(1)
    recipe = archive.folder / "job.yaml"
    recipe.write_text("version: 1\nsources: [in]\noutputs:\n  folder: out\n  series: {at: sites.csv}\n")
    for name in ("old", "new"):
        (archive.folder / "sites.csv").write_text(f"name,lon,lat\n{name},-66,36\n")
        assert not geoseg.run(recipe).failed
        assert pd.read_csv(archive.out / "series.csv").place.tolist() == [name]


@pytest.mark.parametrize("where", [PLACES, "LINESTRING (-70 35, -66 38)"])
def test_the_index_leads_to_the_table_and_its_picture(archive, where):
    archive.deliver(1, 2)
    assert not archive.run({"series": {"at": where}, "pictures": True, "index": True}).failed
    assert (archive.out / "series.png").read_bytes().startswith(b"\x89PNG")
    assert 'href="series.csv"' in (archive.out / "index.html").read_text("utf-8")


def test_a_users_own_table_is_left_alone(archive):
    archive.deliver(1)
    archive.out.mkdir()
    (archive.out / "series.csv").write_text("mine")
    for _ in range(2):
        assert [fault["file"] for fault in archive.run({"series": {"at": PLACES}}).failed] == ["series.csv"]
    assert (archive.out / "series.csv").read_text() == "mine"


def test_a_region_without_draws_is_refused_before_any_map_is_made(archive):
    archive.deliver(1)
    with pytest.raises(geoseg.GeosegError, match="Add 'draws: 30'"):
        archive.run({"series": {"at": [-70, 35, -66, 38]}})
    assert not archive.out.exists()
