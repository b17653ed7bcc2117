"""ERDDAP's griddap: one small NetCDF file for each time."""

from urllib.parse import quote

import numpy as np

from geoseg.catalog.entries import Erddap
from geoseg.catalog.items import Item, as_json
from geoseg.errors import GeosegError
from geoseg.grid import Box, Grid
from geoseg.observations.extents import grid_extent
from geoseg.readers.scenes import NothingSelected
from geoseg.readers.windows import window
from geoseg.storage.http import get
from geoseg.times import Period


def subsets(service: Erddap, box: Box | None, span: Period) -> list[Item]:
    """Requests for the box at each time in the period.

    The axes are read first. Index ranges then hold whichever way an axis runs, and a missing day is not
    asked for, which would bring the nearest other day.
    """
    root = f"{service.server}/griddap/{service.dataset}"
    info = _rows(f"{service.server}/info/{service.dataset}/index.json")
    held = {row[1]: row[4].split(", ") for row in info if row[0] == "variable"}
    dims = held.get(service.variables[0], [])
    if not {"time", "latitude", "longitude"} <= set(dims):
        raise GeosegError(
            f"{service.dataset} has no {service.variables[0]!r} on time, latitude and longitude. "
            f"Choose among {', '.join(held)} in the catalog entry."
        )
    times = np.array([row[0].removesuffix("Z") for row in _rows(f"{root}.json?time")], "M8[s]")
    ranges = dict.fromkeys(dims, "0")
    lat, lon = (np.array(_rows(f"{root}.json?{axis}"), float).ravel() for axis in ("latitude", "longitude"))
    grid = Grid("latitude", "longitude", lat, lon, geographic=True)
    if (cut := window(grid, box)) is None:
        covered = ",".join(f"{side:.6g}" for side in grid_extent(grid).box)
        raise NothingSelected(
            f"the box misses {service.dataset}, which covers {covered}. Choose a box within that."
        )
    # A box across the axis's ends takes the whole band of latitudes.
    ranges |= {
        "latitude": f"{cut.rows.min()}:1:{cut.rows.max()}",
        "longitude": f"{cut.cols.min()}:1:{cut.cols.max()}",
    }
    settled = np.datetime64("now") - np.timedelta64(round(service.settles_after_days * 24), "h")
    items = []
    for time in times[(times >= span[0]) & (times <= span[1])]:
        ranges["time"] = f"({time}Z)"  # by value, because the indices of a rolling window shift
        brackets = "".join(f"[{ranges[dim]}]" for dim in dims)
        query = ",".join(name + brackets for name in service.variables if held.get(name) == dims)
        name = f"{service.dataset}_{time.item():%Y%m%dT%H%M%S}.nc"
        url = f"{root}.nc?{quote(query, safe=',:()')}"
        items.append(Item(name, url, time.astype("M8[ns]"), "settled" if time < settled else None))
    return items


def _rows(url: str) -> list[list]:
    return get(url, as_json)["table"]["rows"]
