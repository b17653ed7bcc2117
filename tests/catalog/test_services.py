"""The shipped entries, against local servers that answer as the services' documentation says."""

import json
import re
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from geoseg import GeosegError, open_catalog
from geoseg.catalog import earthdata, find_files


def folders(files):
    """Apache's index pages, for {path: (content, modified)}."""

    def answer(request):
        if request.path in files:
            return 200, files[request.path][0]
        rows = [
            f'<tr><td><a href="{name}">{name[:20]}..</a></td><td>{modified}  </td><td>1.6M</td></tr>\n'
            for path, (_, modified) in files.items()
            if path == request.path + (name := path.rpartition("/")[2])
        ]
        return (200, '<table><a href="?C=N;O=D">Name</a>\n' + "".join(rows)) if rows else (404, "Not Found")

    return answer


def test_oisst_spans_months_prefers_final_files_and_notices_corrections(serve, mirrored, day):
    root = "/data/sea-surface-temperature-optimum-interpolation/v2.1/access/avhrr"

    def path(date, suffix=""):
        return f"{root}/{date[:4]}{date[5:7]}/oisst-avhrr-v02r01.{date.replace('-', '')}{suffix}.nc"

    files = {
        path(date): (day(date), "2024-05-20 09:00") for date in ("2024-04-29", "2024-04-30", "2024-05-01")
    }
    files |= {
        path(date, "_preliminary"): (day(date, 0.5), "2024-05-03 09:00")
        for date in ("2024-05-01", "2024-05-02")
    }
    server = serve(folders(files))
    options = {
        "name": mirrored("oisst", server),
        "bbox": (-135, -38, -130, -35),
        "time": "2024-04-30/2024-06-05",
    }
    scene = open_catalog(**options)
    assert scene.sst.shape == (3, 4, 6)
    assert_array_equal(scene.sst[:, 0, 0], [30, 1, 2.5])
    files[path("2024-05-01")] = day("2024-05-01", 9), "2024-06-01 10:00"
    server.seen.clear()
    assert_array_equal(open_catalog(**options).sst[:, 0, 0], [30, 10, 2.5])
    assert [request.path for request in server.seen if request.path.endswith(".nc")] == [path("2024-05-01")]


def test_pathfinder_lists_day_and_night_without_downloading(serve, mirrored):
    name = "{}-NCEI-L3C_GHRSST-SSTskin-AVHRR_Pathfinder-PFV5.3_NOAA14_G_1996006_{}-v02.0-fv01.0.nc"
    names = [
        name.format(*parts)
        for parts in (("19960106021500", "night"), ("19960106134722", "day"), ("19960107021000", "night"))
    ]
    root = "/data/oceans/pathfinder/Version5.3/L3C/1996/data/"
    server = serve(folders({root + name: (b"", "2016-03-01 10:00") for name in [*names, names[0] + ".md5"]}))
    assert [item.name for item in find_files(mirrored("pathfinder", server), time="1996-01-06")] == names[:2]
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((404, "no"), "HTTP 404"),
        ((200, ""), "empty"),
        ((200, "down"), "not a list"),
        ((200, "<pre></pre>"), "no files"),
    ],
)
def test_moved_or_empty_archive_is_an_error(serve, mirrored, reply, cause):
    with pytest.raises(GeosegError, match=cause):
        open_catalog(mirrored("oisst", serve(lambda _: reply)), time="2020-01-01")


def griddap(variable, fault=None):
    """A global dataset with descending latitudes and a missing day, and only one variable."""
    times = np.array(["2024-05-01T12", "2024-05-03T12", "2024-05-04T12"], "M8[s]")
    axes = {
        "time": times.astype("M8[ns]"),
        "latitude": np.arange(-30.5, -60, -1),
        "longitude": np.arange(-179.5, 180),
    }
    data = xr.Dataset(coords=axes)
    data[variable] = (data.time.dt.day - data.latitude / 10 + abs(data.longitude) / 100).assign_attrs(
        units="degree_C"
    )

    def table(rows):
        return 200, json.dumps({"table": {"rows": rows}})

    def error(code, message):
        return code, f'Error {{\n    code={code};\n    message="{message}";\n}}\n'

    def answer(request):
        place = urlsplit(request.path)
        if place.path.endswith("/index.json"):
            return table(
                [
                    ["attribute", "NC_GLOBAL", "title", "String", "x"],
                    ["variable", variable, "", "double", ", ".join(axes)],
                ]
            )
        if place.path.endswith(".json"):
            return table(
                [[f"{t}Z"] for t in times] if place.query == "time" else [[v] for v in axes[place.query]]
            )
        match = re.fullmatch(rf"{variable}\[\((.*)Z\)\]" + r"\[(\d+):1:(\d+)\]" * 2, unquote(place.query))
        if fault or not match or "[" in place.query:
            return error(*fault or (400, "Bad Request: Query error"))
        top, bottom, left, right = map(int, match.groups()[1:])
        subset = data.sel(time=[match[1]]).isel(
            latitude=slice(top, bottom + 1), longitude=slice(left, right + 1)
        )
        return 200, bytes(subset.to_netcdf(engine="scipy")), {"Content-Length": None}

    return answer


@pytest.mark.parametrize(
    ("name", "variable"),
    [("acspo", "sea_surface_temperature"), ("acspo-nrt", "sea_surface_temperature"), ("mur", "analysed_sst")],
)
@pytest.mark.parametrize("box", [(220, -45, 230, -20), (175, -45, -175, -20)])
def test_erddap_sends_the_box_for_the_days_that_exist(serve, mirrored, name, variable, box):
    server = serve(griddap(variable))
    sst = open_catalog(mirrored(name, server), bbox=box, time="2024-04-20/2024-05-03").sst
    assert sst.shape == (2, 15, 10)
    assert_array_equal(sst.longitude, box[0] + 0.5 + np.arange(10))
    assert_allclose(sst, sst.time.dt.day - sst.latitude / 10 + abs((sst.longitude + 180) % 360 - 180) / 100)


@pytest.mark.parametrize(
    ("answer", "options", "cause"),
    [
        (
            griddap("analysed_sst", (413, "Payload Too Large: Your query produced too much data.")),
            {},
            "too much data.*smaller box",
        ),
        (griddap("sst"), {}, "has no 'analysed_sst'.* among sst"),
        (griddap("analysed_sst"), {"bbox": (0, 0, 5, 5)}, "covers -180,-60,180,-30"),
        (griddap("analysed_sst"), {"time": "2024-05-02"}, "no files"),
        (griddap("analysed_sst"), {"time": None}, "Give a time"),
        (lambda _: (200, "{}"), {}, "does not answer as erddap"),
        (lambda _: (200, '{"table": {"ro'), {}, "not whole JSON"),
    ],
)
def test_erddap_faults_are_explained(serve, mirrored, answer, options, cause):
    with pytest.raises(GeosegError, match=cause):
        open_catalog(mirrored("mur", serve(answer)), **{"time": "2024-05"} | options)


def test_nasa_search_is_paged_and_a_partial_answer_is_not_trusted(serve, mirrored, day, monkeypatch):
    monkeypatch.setattr(earthdata, "PAGE_SIZE", 2)
    dates = [f"2024-05-0{number}" for number in range(1, 5)]

    def record(date):
        links = [
            {"URL": f"s3://bucket/{date}.nc", "Type": "GET DATA VIA DIRECT ACCESS"},
            {"URL": f"{server.url}/{date}.nc.md5", "Type": "EXTENDED METADATA"},
            {"URL": f"{server.url}/{date}.nc", "Type": "GET DATA"},
        ]
        coverage = {"RangeDateTime": {"BeginningDateTime": f"{date}T00:00:00.000Z"}}
        return {"meta": {"revision-id": 1}, "umm": {"TemporalExtent": coverage, "RelatedUrls": links}}

    def answer(request):
        if request.path.endswith(".nc"):
            return 200, day(request.path[1:-3])
        if len(server.seen) == 1:
            return 200, json.dumps({"items": []}), {"CMR-Time-Out": "true"}
        start = int(request.headers["CMR-Search-After"] or 0)
        page = [record(date) for date in dates[start : start + 2]]
        return 200, json.dumps({"hits": 4, "items": page}), {"CMR-Search-After": start + 2 if page else None}

    server = serve(answer)
    scene = open_catalog(mirrored("mur-podaac", server), bbox=(170, -40, 230, -35), time="2024-05")
    assert_array_equal(scene.sst[:, 0, 0], [1, 2, 3, 4])
    query = parse_qs(urlsplit(server.seen[0].path).query)
    assert query["short_name"] == ["MUR-JPL-L4-GLOB-v4.1"]
    assert query["temporal"] == ["2024-05-01T00:00:00Z,2024-05-31T23:59:59Z"]
    assert [float(side) for side in query["bounding_box"][0].split(",")] == [170, -40, -130, -35]
