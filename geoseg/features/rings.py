"""Rings and eddies as objects, as GeoJSON and as a table of tracks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoseg.features.geojson import DECIMALS, feature, polygon_geometry, stamp, wrapped
from geoseg.grid import KM_PER_DEGREE
from geoseg.times import nearest_real, time_array

KINDS = {1: "warm_ring", -1: "cold_ring"}
# Runs keep rows of these in their state.
_ROW = (
    *("ring_id", "kind", "time", "first_seen", "inferred", "provisional", "confidence"),
    *("centre_lon", "centre_lat", "radius_km", "contrast_k", "rotation"),
)
TRACK_COLUMNS = (
    *("ring_id", "kind", "provisional", "confidence", "first_seen", "last_seen", "lifetime_days"),
    *("maps", "observed_maps", "start_lon", "start_lat", "end_lon", "end_lat"),
    *("drift_km_day", "drift_bearing", "radius_km", "contrast_k", "rotation"),
)


@dataclass(frozen=True, eq=False)
class Ring:
    """One ring or eddy at one time.

    Attributes
    ----------
    kind : {"warm_ring", "cold_ring"}
    time : numpy.datetime64 or None
    id : int
        The number of its track.
    centre : (float, float)
        Longitude and latitude.
    outline : ndarray
        Rows of longitude and latitude.
    radius_km : float
        Of the circle with the same area.
    contrast : float
        The inside less the water around, K.
    position_error_km : float
        One standard deviation of the outline's position.
    observed_fraction : float
        The part of the outline that was not under cloud.
    observed : bool
        False if it is inferred: hidden by cloud, or too faint in this map.
    provisional : bool
        True until it has lasted.
    confidence : float
        From 0 to 1, the weight of the evidence that it is a ring. It is a score, not a probability.
    first_seen : numpy.datetime64 or None
    age_days : float
        Since then.
    drift_km_day, drift_bearing : float
        Its recent speed, and direction in degrees clockwise from north.
    rotation : {"clockwise", "anticlockwise"} or None
        The way that the water about it was seen to turn, if it was.
    track : ndarray
        Rows of longitude and latitude: its centre on each of the last 30 days, up to this time.
    """

    kind: str
    time: np.datetime64 | None
    id: int
    centre: tuple[float, float]
    outline: NDArray = field(repr=False)
    radius_km: float
    contrast: float
    position_error_km: float
    observed_fraction: float
    observed: bool
    provisional: bool
    confidence: float
    first_seen: np.datetime64 | None
    age_days: float
    drift_km_day: float
    drift_bearing: float
    rotation: str | None
    track: NDArray = field(repr=False)

    @property
    def _properties(self) -> dict[str, Any]:
        return {
            "status": "found",
            "ring_id": self.id,
            "centre_lon": round(wrapped(self.centre[0]), DECIMALS),
            "centre_lat": round(self.centre[1], DECIMALS),
            "radius_km": round(self.radius_km, 1),
            "contrast_k": round(self.contrast, 2),
            "observed_fraction": round(self.observed_fraction, 3),
            "median_error_km": round(self.position_error_km, 2),
            "inferred": int(not self.observed),
            "provisional": int(self.provisional),
            "confidence": round(self.confidence, 2),
            "first_seen": stamp(self.first_seen),
            "age_days": round(self.age_days, 2),
            "drift_km_day": round(self.drift_km_day, 1),
            "drift_bearing": round(self.drift_bearing) % 360,
            "rotation": self.rotation,
        }

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        track = np.column_stack([wrapped(self.track[:, 0]), self.track[:, 1]]).round(3).tolist()
        return feature(polygon_geometry(self.outline), self.kind, self.time, **self._properties, track=track)


def offset_km(lon: Any, lat: Any, from_lon: Any, from_lat: Any) -> tuple[Any, Any]:
    """How far east and north one place is of another that is near it."""
    east = wrapped(lon - from_lon) * np.cos(np.radians((lat + from_lat) / 2))
    return KM_PER_DEGREE * east, KM_PER_DEGREE * (lat - from_lat)


def ring_rows(rings: Iterable[Ring]) -> list[list[Any]]:
    """What the table of tracks needs of each ring, as JSON can hold it."""
    properties = (feature(None, ring.kind, ring.time, **ring._properties)["properties"] for ring in rings)
    return [[each[name] for name in _ROW] for each in properties]


def track_table(rows: Iterable[list[Any]]) -> pd.DataFrame:
    """A row for each track, from `ring_rows`. The columns are `TRACK_COLUMNS`."""
    rings = pd.DataFrame(rows, columns=list(_ROW))
    if rings.empty:
        types = {"provisional": bool, "first_seen": "datetime64[s]", "last_seen": "datetime64[s]"}
        return pd.DataFrame(columns=list(TRACK_COLUMNS)).astype(types).set_index("ring_id")
    for name in ("time", "first_seen"):
        rings[name] = time_array(text and nearest_real(text) for text in rings[name])
    rings["seen"] = rings.time.where(rings.inferred == 0)
    each = rings.sort_values("time", kind="stable").groupby("ring_id")
    first, last = each.first(), each.last()
    east, north = offset_km(last.centre_lon, last.centre_lat, first.centre_lon, first.centre_lat)
    days = (last.time - first.time).dt.total_seconds() / 86400
    born = each.first_seen.min()
    columns = (
        *(last.kind, last.provisional == 1, each.confidence.max(), born, last.seen),
        ((last.seen - born).dt.total_seconds() / 86400).round(2),
        *(each.size(), each.size() - each.inferred.sum()),
        *(place.round(3) for place in (first.centre_lon, first.centre_lat, last.centre_lon, last.centre_lat)),
        (np.hypot(east, north) / days.where(days > 0)).round(1),
        (np.degrees(np.arctan2(east, north)).round() % 360).where(days > 0),
        *(each.radius_km.median().round(1), each.contrast_k.median().round(2), last.rotation),
    )
    return pd.DataFrame(dict(zip(TRACK_COLUMNS[1:], columns, strict=True)))


def as_csv(table: pd.DataFrame) -> str:
    """A table of tracks or of latitudes as text."""
    return table.to_csv(date_format="%Y-%m-%dT%H:%M:%SZ", lineterminator="\n")


def summary(rings: list[Ring], noun: str) -> str:
    """How many tracks there are, in words."""
    latest = {ring.id: ring for ring in rings}.values()
    warm, cold = (sum(ring.kind == kind for ring in latest) for kind in KINDS.values())
    provisional = sum(ring.provisional for ring in latest)
    return f"{warm} warm and {cold} cold {noun}" + (f" ({provisional} provisional)" if provisional else "")
