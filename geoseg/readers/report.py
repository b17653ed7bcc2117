"""What was found in a file, and what screening will do to it."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from geoseg.grid import Grid, checked_box
from geoseg.observations.blocks import slices
from geoseg.observations.extents import grid_extent
from geoseg.observations.swaths import clear_pixels, may_hide_cloud
from geoseg.readers.formats import container_of
from geoseg.readers.granules import Granule, open_granule
from geoseg.readers.scenes import Selection, open_scene
from geoseg.readers.stacks import batches, reading_chunks
from geoseg.times import period

_ORIGINS = {"coastline": "the offline coastline; observed pixels override it", "none": "none"}
_PARTS = {
    "quality": "quality",
    "bias": "bias, subtracted",
    "error": "error",
    "ice": "ice",
    "delay": "pixel times",
    "millisecond": "pixel times",
}


def report(
    source: str,
    *,
    variable: str | None = None,
    bbox: Any = None,
    time: Any = None,
    min_quality: int | None = None,
) -> Iterator[tuple[str, str]]:
    """Describe one file, as pairs of a topic and its text. Every chosen pixel is read, a block at a time."""
    if (container := container_of(source)) is None:
        yield "file", f"{Path(source).name} (a plain image, with no place or time)"
        yield "grid", " by ".join(map(str, open_scene(source).sst.shape))
        return
    selection = Selection(None if bbox is None else checked_box(bbox), None if time is None else period(time))
    selection.add(*open_granule(container, variable, min_quality))
    scene = selection.scene(None)
    (granule,), _, swath = selection.groups[0]
    rules, grid = granule.rules, granule.window.grid
    yield "file", f"{container.label} ({type(container).__name__}{', compressed' * container.compressed})"
    yield (
        "product",
        " ".join(dict.fromkeys(f"{rules.product} {granule.traits.get('processing_level', '')}".split())),
    )
    yield "variable", f"{rules.names['value']}{', on a log scale' * (rules.attrs.get('scale') == 'log')}"
    yield "units", str(rules.attrs.get("units", "not stated"))
    if granule.times is None:
        yield "time", "none"
    else:
        ends = dict.fromkeys(np.datetime_as_string(pick(granule.times), "s") for pick in (np.min, np.max))
        yield "time", " to ".join(ends) + f" UTC{f', {granule.times.size} steps' * (granule.times.size > 1)}"
    size = "{} by {} pixels".format(*grid.shape)
    if extent := swath or (grid_extent(grid) if grid.georeferenced else None):
        kind = "a swath" if swath else "longitude and latitude" if grid.geographic else _projection(grid.crs)
        yield (
            "grid",
            f"{size} of about {float(f'{extent.pixel_km:.2g}'):g} km, {kind}{', global' * grid.periodic}",
        )
        yield "box", ",".join(f"{side:.6g}" for side in extent.box) + " (W,S,E,N)"
    else:
        yield "grid", f"{size}, with no place on the Earth"
    if swath:
        yield (
            "gridded to",
            "{} by {} cells of ".format(*Grid.of(scene).shape)
            + "{:.4g}° by {:.4g}°".format(*grid_extent(Grid.of(scene)).resolution),
        )
    for dim, level in granule.levels.items():
        yield f"axis {dim}", f"index {level} is read"
    yield "land", _ORIGINS.get(scene.sea.attrs["origin"]) or str(rules.names["flags"])
    for part, topic in _PARTS.items():
        if part in rules.names:
            yield (
                topic,
                f"{rules.names[part]}{', keeping {} to {}'.format(*rules.levels) * (part == 'quality')}",
            )
    if rules.is_sst:
        yield "valid range", "{:.5g} to {:.5g}".format(*rules.limits)
    tally = _tally(granule)
    yield "pixels", f"{tally.total():13,}"
    for rule, count in tally.items():
        yield f"  {rule}", f"{count:13,}  {count / tally.total():6.1%}"


def _projection(crs: Any) -> str:
    return crs.coordinate_operation.method_name if crs.coordinate_operation else crs.name


def _tally(granule: Granule) -> Counter:
    """The pixels that each rule drops, of those that the rules before it left."""
    tally: Counter = Counter()
    for part, rows, cols in product(batches(granule), *map(slices, reading_chunks(granule))):
        sst = part.screened(rows, cols, tally=tally)["sst"]
        if granule.positions and may_hide_cloud(granule.rules, granule.traits):
            clear = clear_pixels(granule.rules.attrs["units"], sst, granule.lonlat()[1])
            cloud = int(np.count_nonzero(np.isfinite(sst) & ~clear))
            tally["unflagged cloud"] += cloud
            tally["kept"] = tally.pop("kept") - cloud
    return tally
