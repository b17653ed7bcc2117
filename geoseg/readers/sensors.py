"""A mixed list of files, as one scene for each sensor."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError
from geoseg.grid import checked_box
from geoseg.readers.formats import container_of
from geoseg.readers.granules import Granule, open_granule
from geoseg.readers.scenes import NothingSelected, Selection, open_scene
from geoseg.storage.locations import Paths, expand
from geoseg.times import period


def open_sensors(
    paths: Paths,
    *,
    variable: str | None = None,
    bbox: Any = None,
    time: Any = None,
    grid: Any = None,
    min_quality: int | None = None,
) -> list[xr.Dataset]:
    """Like `open_scene`, but keep sensors apart, so that `segment` can weigh each and remove its bias.

    Gridded files belong together if their pixels have the same size, and swaths if their names differ only
    in digits. Only a lone sensor is put on `grid`: several keep their own, for `segment` to merge.

    Examples
    --------
    >>> geoseg.segment(open_sensors(["viirs/", "amsr2/"]))  # doctest: +SKIP
    """
    sources = expand(paths)
    if len(sources) == 1:
        return [
            open_scene(sources, variable=variable, bbox=bbox, time=time, grid=grid, min_quality=min_quality)
        ]
    empty = None if bbox is None else checked_box(bbox), None if time is None else period(time)
    far, sensors = Selection(*empty), dict[Hashable, Selection]()
    for source in sources:
        if far.is_far(source):
            continue
        if (container := container_of(source)) is None:
            raise GeosegError(f"{source} is a plain image, with no place or time. Give it alone.")
        granule, frame = open_granule(container, variable, min_quality)
        sensors.setdefault(_sensor(granule), Selection(*empty)).add(granule, frame)
    used = [each for each in sensors.values() if any(members for members, *_ in each.groups)]
    if not used:
        raise NothingSelected(next(iter(sensors.values()), far)._why_empty())
    return [each.scene(grid if len(used) == 1 else None) for each in used]


def _sensor(granule: Granule) -> Hashable:
    if granule.positions:
        return re.sub(r"\d+", "", granule.container.label)
    grid = granule.window.grid
    return grid.mapping, *(f"{np.ptp(axis) / max(axis.size - 1, 1):.3g}" for axis in (grid.ys, grid.xs))
