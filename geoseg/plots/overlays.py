"""Walls, rings and front lines as strokes on a series of maps."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from geoseg.errors import GeosegError
from geoseg.plots.layers import MapSeries
from geoseg.times import iso

# The name in the legend, the colour and the width in points.
PENS = {
    "north_wall": ("North wall", "#000000", 1.5),
    "south_wall": ("South wall", "#0b5d3b", 1.2),
    "warm_ring": ("Warm ring", "#c1121f", 1.2),
    "cold_ring": ("Cold ring", "#1d4ed8", 1.2),
    "front": ("Front", "#333333", 0.6),
}
SHORTEST_DASH = 5  # points: specks of cloud or of clear sky do not break a line


@dataclass
class Overlay:
    """One time's `strokes` (kind, observed, rows of x and y), ring `labels` (text, x, y) and `notes`."""

    strokes: list[tuple[str, bool, NDArray]] = field(default_factory=list)
    labels: list[tuple[str, float, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def overlays(walls: Any, series: MapSeries) -> list[Overlay]:
    """An overlay for each of the series' times, from anything that is or has a GeoJSON FeatureCollection."""
    drawn = [Overlay() for _ in series.times]
    if walls is None:
        return drawn
    if not series.grid.georeferenced:
        raise GeosegError("walls cannot be drawn on a grid with no place on the Earth. Leave them out.")
    try:
        by_time = defaultdict(list)
        for feature in getattr(walls, "__geo_interface__", walls)["features"]:
            by_time[_second(feature["properties"]["time"])].append(feature)
        wanted = [by_time.get(_second(time), []) for time in series.times]
        for overlay, features in zip(drawn, wanted, strict=True):
            for feature in features:
                _add(overlay, feature, series)
    except (
        AttributeError,
        IndexError,
        KeyError,
        TypeError,
        ValueError,
        shapely.errors.ShapelyError,
    ) as error:
        raise GeosegError(f"the walls are not geoseg's ({error!r}). Make them with `geoseg walls`.") from None
    if by_time and not any(wanted):
        raise GeosegError(
            f"the walls have nothing at {[*series.captions()][-1]}. Trace them from this result."
        )
    return drawn


def _second(time: Any) -> str | None:
    return None if time is None else iso(time)


def _add(overlay: Overlay, feature: dict, series: MapSeries) -> None:
    notes = feature["properties"]
    kind = notes["kind"]
    name = PENS[kind][0]
    if feature["geometry"] is None:
        overlay.notes.append(f"{name} undetermined: {notes['reason']}")
        return
    parts = shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
    lonlat, part = shapely.get_coordinates(parts, return_index=True)
    points = series.place(lonlat)
    if "observed" in notes:
        observed = median_filter(np.array(notes["observed"], np.uint8), SHORTEST_DASH, mode="nearest")
    else:
        observed = np.full(len(points), notes["observed_fraction"] >= 0.5)
    torn = (np.diff(part) != 0) | (series.grid.geographic & (abs(np.diff(points[:, 0])) > 180))
    starts = np.flatnonzero(np.r_[True, torn | (observed[1:] != observed[:-1])])
    for start, stop in zip(starts, [*starts[1:], len(points)], strict=True):
        stroke = points[start : stop + int(stop < len(points) and not torn[stop - 1])]
        overlay.strokes.append((kind, bool(observed[start]), stroke[np.isfinite(stroke).all(1)]))
    if "ring_id" in notes:
        x, y = series.place(np.array([[notes["centre_lon"], notes["centre_lat"]]], float))[0]
        if np.isfinite(x + y):
            overlay.labels.append((f"{kind[0].upper()}{notes['ring_id']}", x, y))
