"""Gives each ring the number that it had when it was last seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from geoseg.errors import GeosegError
from geoseg.features.geojson import wrapped
from geoseg.grid import KM_PER_DEGREE

LONGEST_ABSENCE = 15.0  # days
FASTEST_DRIFT = 8.0  # km a day
MEMBER = "ring_memory"


@dataclass(frozen=True)
class Sighting:
    """A ring at one time, in days since 1970."""

    kind: str
    day: float
    centre_lon: float
    centre_lat: float
    radius_km: float


def day_of(time: Any) -> float:
    return 0.0 if time is None else pd.Timestamp(time).timestamp() / 86400


class Register:
    """The rings seen so far, starting from those of an earlier FeatureCollection."""

    def __init__(self, previous: Mapping[str, Any] | None) -> None:
        self.latest: dict[int, Sighting] = {}
        self.earlier: list[tuple[int, Sighting]] = []
        self.next_id = 1
        try:
            memory = previous.get(MEMBER, {}) if previous is not None else {}
            found = (
                [feature["properties"] for feature in previous["features"]] if previous is not None else []
            )
            rings = [{**row, "day": day_of(row["time"])} for row in found if row["kind"].endswith("_ring")]
            for row in [*rings, *memory.get("recent", [])]:
                numbers = (float(row[name]) for name in ("day", "centre_lon", "centre_lat", "radius_km"))
                self.earlier.append((int(row["ring_id"]), Sighting(row["kind"], *numbers)))
            self.next_id = max([int(memory.get("next_id", 1)), *(number + 1 for number, _ in self.earlier)])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise GeosegError(
                f"the previous walls are not geoseg's ({error!r}). Give an earlier result of gulf_stream, "
                "or the GeoJSON that was written from one."
            ) from None
        self._days = np.array([sighting.day for _, sighting in self.earlier])

    def known_at(self, day: float) -> dict[int, Sighting]:
        """Each ring's sighting that is nearest in time, if it is recent enough."""
        self.latest = {n: seen for n, seen in self.latest.items() if abs(day - seen.day) <= LONGEST_ABSENCE}
        known = dict(self.latest)
        for k in np.flatnonzero(abs(self._days - day) <= LONGEST_ABSENCE):
            number, seen = self.earlier[k]
            if number not in known or abs(seen.day - day) < abs(known[number].day - day):
                known[number] = seen
        return known

    def identify(self, rings: list[Sighting]) -> list[int]:
        """Number the rings of one time, pairing them with known rings so that they have moved least."""
        known = list(self.known_at(rings[0].day).items()) if rings else []
        costs = np.array([[_separation(ring, seen) for _, seen in known] for ring in rings], ndmin=2)
        pairs = zip(*linear_sum_assignment(np.minimum(costs, 1)), strict=True)
        matched = {row: known[col][0] for row, col in pairs if costs[row, col] < 1}
        for row, ring in enumerate(rings):
            if row not in matched:
                matched[row] = self.next_id
                self.next_id += 1
            self.latest[matched[row]] = ring
        return [matched[row] for row in range(len(rings))]

    def memory(self, day: float) -> dict[str, Any]:
        """What a later run needs, since a ring may be hidden on this run's last day."""
        recent = [{"ring_id": number, **vars(seen)} for number, seen in sorted(self.known_at(day).items())]
        return {"next_id": self.next_id, "recent": recent}


def _separation(ring: Sighting, seen: Sighting) -> float:
    """The distance between two sightings, over the most that one ring could have moved."""
    if ring.kind != seen.kind:
        return 1.0
    east = wrapped(ring.centre_lon - seen.centre_lon) * math.cos(math.radians(ring.centre_lat))
    distance = KM_PER_DEGREE * math.hypot(east, ring.centre_lat - seen.centre_lat)
    return distance / (max(ring.radius_km, seen.radius_km) + FASTEST_DRIFT * abs(ring.day - seen.day))
