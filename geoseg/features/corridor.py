"""The broad band of sea in which a current is looked for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from geoseg.errors import GeosegError
from geoseg.grid import KM_PER_DEGREE

LONGEST_KM = 6000
WIDTHS_KM = (100, 2000)


@dataclass(frozen=True)
class Corridor:
    """Where a current flows, roughly, and which side of its main wall is warm.

    Parameters
    ----------
    axis : sequence of (longitude, latitude)
        The corridor's middle line in degrees, from upstream to downstream, at most 6000 km long.
    width_km : float
        Its whole width, which should hold every meander: from 100 to 2000 km.
    warm_side : {"right", "left"}
        The warm side of the main wall, looking downstream.

    Examples
    --------
    >>> Corridor([(154, -27), (153.8, -31), (152, -34)], 400, "left").axis[0]
    (154.0, -27.0)
    """

    axis: tuple[tuple[float, float], ...]
    width_km: float = 800.0
    warm_side: Literal["right", "left"] = "right"

    def __post_init__(self) -> None:
        try:
            points = np.array([(lon, lat) for lon, lat in self.axis], float).reshape(-1, 2)
        except (TypeError, ValueError):
            points = np.empty((0, 2))
        if len(points) < 2 or not (abs(points) <= (540, 90)).all():
            raise GeosegError(
                f"the corridor's axis is {self.axis!r}. Give two or more (longitude, latitude) points."
            )
        object.__setattr__(self, "axis", tuple(map(tuple, points.tolist())))
        east = np.diff(np.unwrap(points[:, 0], period=360)) * np.cos(np.radians(points[1:, 1]))
        length = KM_PER_DEGREE * np.hypot(east, np.diff(points[:, 1])).sum()
        if not 100 <= length <= LONGEST_KM:
            raise GeosegError(f"the corridor is {length:.0f} km long. Give one of 100 to {LONGEST_KM} km.")
        least, most = WIDTHS_KM
        if not least <= self.width_km <= most:
            raise GeosegError(
                f"the corridor is {self.width_km} km wide. Give a width of {least} to {most} km."
            )
        if self.warm_side not in ("right", "left"):
            raise GeosegError(
                f"the warm side is {self.warm_side!r}. Give 'right' or 'left', looking downstream."
            )

    @staticmethod
    def named(name: str) -> "Corridor":
        """One of `CORRIDORS`, in any case, with spaces, hyphens or underscores."""
        key = name.strip().lower().replace("-", "_").replace(" ", "_")
        if key not in CORRIDORS:
            raise GeosegError(f"there is no corridor called {name!r}. Choose from {', '.join(CORRIDORS)}.")
        return CORRIDORS[key]


GULF_STREAM = Corridor(((-79.5, 26), (-79.5, 31), (-75, 35), (-72, 37), (-60, 39), (-50, 40)))

CORRIDORS = {
    "gulf_stream": GULF_STREAM,
    "kuroshio": Corridor(((123, 25), (128, 29), (133, 31.5), (139, 33), (142, 35), (160, 35))),
    "agulhas": Corridor(((33, -28), (30, -32), (26, -35), (21, -37.5)), 500, "left"),
}
