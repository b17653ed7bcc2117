"""Walls, rings and front lines as shapes on a series of maps, and in words."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, median_filter

from geoseg.errors import GeosegError
from geoseg.grid import KM_PER_DEGREE
from geoseg.plots.layers import MapSeries
from geoseg.times import iso


class Pen(NamedTuple):
    """How a kind of feature is drawn. The `width` is in points."""

    name: str
    colour: str
    width: float


PENS = {
    "north_wall": Pen("North wall", "#000000", 1.5),
    "south_wall": Pen("South wall", "#0b5d3b", 1.2),
    "warm_ring": Pen("Warm ring", "#c1121f", 1.2),
    "cold_ring": Pen("Cold ring", "#1d4ed8", 1.2),
    "front": Pen("Front", "#333333", 0.6),
}
SHORTEST_DASH = 5  # points: specks of cloud or of clear sky do not break a line
BAND_DEVIATIONS, BAND_COLOUR = 2, "#ffffff80"
# What is said of a feature that has each property.
_FACTS = {
    "observed_fraction": "{:.0%} observed",
    "median_error_km": "typical position error {:.1f} km",
    "radius_km": "radius {:.0f} km",
    "contrast_k": "contrast {:.1f} K",
    "age_days": "first seen {:.0f} days before",
    "drift_km_day": "drift {:.1f} km a day",
    "rotation": "turning {}",
    "confidence": "confidence {:.0%}",
}


class Stroke(NamedTuple):
    """A stretch of a line: rows of x and y, and each one's position error in km (1 s.d.), or NaN."""

    kind: str
    observed: bool
    points: NDArray
    errors: NDArray
    name: str


@dataclass
class Overlay:
    """What is drawn on one time's map.

    Attributes
    ----------
    bands, tracks : list of (kind, rows of x and y)
        The outlines within which walls probably lie, and the paths of rings' centres.
    labels : list of (text, x, y)
    names : dict
        What each kind is called in the legend.
    descriptions, notes : list of str
        A sentence on each wall and ring, and on each wall that is undetermined.
    """

    strokes: list[Stroke] = field(default_factory=list)
    bands: list[tuple[str, NDArray]] = field(default_factory=list)
    tracks: list[tuple[str, NDArray]] = field(default_factory=list)
    labels: list[tuple[str, float, float]] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    descriptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def overlays(walls: Any, series: MapSeries) -> list[Overlay]:
    """An overlay for each time, from anything that is or has a GeoJSON FeatureCollection."""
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
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise GeosegError(f"the walls are not geoseg's ({error!r}). Make them with `geoseg walls`.") from None
    if by_time and not any(wanted):
        raise GeosegError(f"the walls have nothing at {series.captions[-1]}. Trace them from this result.")
    return drawn


def pens_of(drawn: list[Overlay]) -> dict[str, Pen]:
    """The pens in use, under the names that the features give."""
    names = {kind: name for overlay in drawn for kind, name in overlay.names.items()}
    return {kind: pen._replace(name=names[kind]) for kind, pen in PENS.items() if kind in names}


def _second(time: Any) -> str | None:
    return None if time is None else iso(time)


def _add(overlay: Overlay, feature: dict, series: MapSeries) -> None:
    facts = {key: value for key, value in feature["properties"].items() if value is not None}
    kind = facts["kind"]
    name = str(facts.get("name") or PENS[kind].name)
    if feature["geometry"] is None:
        overlay.notes.append(f"{name} undetermined: {facts['reason']}")
        return
    overlay.names[kind] = name
    if "ring_id" in facts:
        name = f"{name} {_add_ring(overlay, facts, series)}"
    if kind != "front":
        said = [words.format(facts[key]) for key, words in _FACTS.items() if key in facts]
        said += [flag for flag in ("inferred", "provisional") if facts.get(flag)]
        overlay.descriptions.append(f"{name}: {', '.join(said)}")

    parts = shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
    lonlat, part = shapely.get_coordinates(parts, return_index=True)
    points = series.place(lonlat)
    seen = (
        facts["observed"]
        if "observed" in facts
        else not facts.get("inferred", facts["observed_fraction"] < 0.5)
    )
    observed = median_filter(np.full(len(points), seen, np.uint8), SHORTEST_DASH, mode="nearest")
    errors = np.full(len(points), facts.get("position_error_km", facts.get("median_error_km")), float)
    for piece in _unbroken(points, series, part):
        starts = np.flatnonzero(np.r_[True, np.diff(observed[piece]) != 0])
        for start, stop in zip(starts, [*starts[1:], len(piece)], strict=True):
            run = piece[start : stop + 1]
            overlay.strokes.append(Stroke(kind, bool(observed[run[0]]), points[run], errors[run], name))
        if kind.endswith("_wall") and "position_error_km" in facts:
            band = series.place(_band(lonlat[piece], BAND_DEVIATIONS * np.nan_to_num(errors[piece])))
            overlay.bands += [(kind, band[ring]) for ring in _unbroken(band, series)]


def _add_ring(overlay: Overlay, facts: dict, series: MapSeries) -> str:
    """Add a ring's label and track, and return the label."""
    label = f"{facts['kind'][0].upper()}{facts['ring_id']}{'?' * bool(facts.get('provisional'))}"
    x, y = series.place(np.array([[facts["centre_lon"], facts["centre_lat"]]], float))[0]
    if np.isfinite(x + y):
        overlay.labels.append((label, x, y))
    if facts.get("track"):
        track = series.place(np.array(facts["track"], float))
        overlay.tracks += [(facts["kind"], track[piece]) for piece in _unbroken(track, series)]
    return label


def _unbroken(points: NDArray, series: MapSeries, part: NDArray | None = None) -> list[NDArray]:
    """The indices of each stretch of `points` that is in one `part`, and on one side of the map's seam."""
    kept = np.flatnonzero(np.isfinite(points).all(1))
    torn = series.grid.geographic & (abs(np.diff(points[kept, 0])) > 180)
    if part is not None:
        torn |= np.diff(part[kept]) != 0
    return [piece for piece in np.split(kept, np.flatnonzero(torn) + 1) if len(piece) > 1]


def _band(lonlat: NDArray, reach_km: NDArray) -> NDArray:
    """The outline, in longitude and latitude, that lies `reach_km` to either side of a line."""
    km = KM_PER_DEGREE * np.c_[np.cos(np.radians(lonlat[:, 1])), np.ones(len(lonlat))]
    # Smoothed, so that the outline follows the line's course and not its every kink.
    along = gaussian_filter1d(np.gradient(np.unwrap(lonlat, period=360, axis=0), axis=0) * km, 2, axis=0)
    across = along[:, ::-1] * [1, -1] / np.maximum(np.hypot(*along.T), 1e-9)[:, None]
    offset = across * reach_km[:, None] / km
    return np.r_[lonlat + offset, (lonlat - offset)[::-1]]
