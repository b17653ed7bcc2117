"""The broad band of sea in which a current is looked for, and the flat chart that is laid over it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from geoseg.errors import GeosegError
from geoseg.grid import KM_PER_DEGREE, Grid
from geoseg.tracing.chart import Chart
from geoseg.tracing.lines import evenly_spaced, nearest_on_line, right_normals, smoothed

LONGEST_KM = 6000
WIDTHS_KM = (100, 2000)
EARTH_DIAMETER = 2 * np.degrees(KM_PER_DEGREE)
CELL = 12.0  # km
SURVEY_CELL = 25.0
RING_MARGIN = 300.0  # rings are looked for this far beyond the corridor
COARSEST_PIXEL = 60.0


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


@dataclass(frozen=True)
class Stereographic:
    """The stereographic map about a point, as (y, x) in km. `north` is -1 to mirror it."""

    lon: float
    lat: float
    north: int

    def forward(self, lon: NDArray, lat: NDArray) -> NDArray:
        east, lat, centre = np.radians(lon - self.lon), np.radians(lat), np.radians(self.lat)
        towards = np.cos(lat) * np.cos(east)
        scale = EARTH_DIAMETER / (1 + np.sin(centre) * np.sin(lat) + np.cos(centre) * towards)
        y = np.cos(centre) * np.sin(lat) - np.sin(centre) * towards
        return np.stack([self.north * scale * y, scale * np.cos(lat) * np.sin(east)], -1)

    def inverse(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Longitudes run on past ±180° without a jump."""
        y, x = self.north * points[..., 0] / EARTH_DIAMETER, points[..., 1] / EARTH_DIAMETER
        sin, cos = np.sin(np.radians(self.lat)), np.cos(np.radians(self.lat))
        up = 1 - x * x - y * y
        lat = np.arcsin((up * sin + 2 * y * cos) / (2 - up))
        return self.lon + np.degrees(np.arctan2(2 * x, up * cos - 2 * y * sin)), np.degrees(lat)


@dataclass(frozen=True)
class LocatedChart:
    """A chart, its place on the Earth, and the `window` of the scene that it needs."""

    chart: Chart
    projection: Stereographic
    origin: NDArray
    window: dict[str, slice | NDArray]

    def lonlat(self, points: NDArray) -> NDArray:
        """Longitude and latitude, on the last axis, of points on the chart."""
        return np.stack(self.projection.inverse(self.origin + points * self.chart.cell), -1)


@lru_cache(maxsize=4)
def locate_chart(grid: Grid, corridor: Corridor) -> LocatedChart | str:
    """Lay a chart over a scene, or give the reason that the current cannot be traced in it."""
    lon, lat = np.array(corridor.axis).T
    lon = np.unwrap(lon, period=360)
    middle = ((lon.min() + lon.max()) / 2 + 180) % 360 - 180, (lat.min() + lat.max()) / 2
    projection = Stereographic(*middle, 1 if corridor.warm_side == "right" else -1)
    axis = evenly_spaced(smoothed(evenly_spaced(projection.forward(lon, lat), 100), 8), CELL)
    reach = corridor.width_km / 2 + RING_MARGIN

    def lattice(low: NDArray, high: NDArray, cell: float) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Each cell's place, its pixel, its distance downstream and its distance from the axis."""
        shape = np.ceil((high - low) / cell).astype(int) + 1
        points = low + cell * np.moveaxis(np.indices(tuple(shape)), 0, -1)
        line = (axis - low) / cell
        along, across, *_ = nearest_on_line(line, right_normals(line), *map(int, shape))
        rows, cols = grid.index(*projection.inverse(points))
        if grid.periodic:
            centre, count = grid.index(*middle)[1], grid.shape[1]
            cols = cols - count * np.rint((cols - centre) / count)
        return points, np.stack([rows, cols], -1), along * cell, abs(across) * cell

    def in_scene(pixels: NDArray) -> NDArray:
        within = (pixels > -0.5) & (pixels < np.subtract(grid.shape, 0.5))
        return within[..., 0] & (within[..., 1] | grid.periodic)

    points, pixels, downstream, off_axis = lattice(axis.min(0) - reach, axis.max(0) + reach, SURVEY_CELL)
    covered = in_scene(pixels) & (off_axis < reach)
    if not (covered & np.isfinite(downstream) & (off_axis < corridor.width_km / 4)).any():
        extent = shapely.multipoints(
            np.column_stack(grid.lonlat([0, grid.shape[0] - 1], [0, grid.shape[1] - 1]))
        )
        box = ",".join(f"{side:.4g}" for side in extent.bounds)
        return f"the scene ({box}) lies outside the middle half of the corridor"

    per_km = [np.median(np.hypot(*np.gradient(pixels[..., k], SURVEY_CELL))[covered]) for k in (0, 1)]
    pixel = float(np.prod(per_km) ** -0.5)
    if not pixel <= COARSEST_PIXEL:
        return f"the pixels are {pixel:.0f} km wide, and a wall needs {COARSEST_PIXEL:g} km or finer"
    cell = max(CELL, float(round(pixel)))
    origin = points[covered].min(0) - SURVEY_CELL - cell
    _, pixels, downstream, off_axis = lattice(origin, points[covered].max(0) + SURVEY_CELL + cell, cell)
    downstream[off_axis > corridor.width_km / 2] = np.nan
    downstream[[0, -1]] = downstream[:, [0, -1]] = np.nan
    rim = binary_dilation(~in_scene(pixels), np.ones((3, 3)))
    pixels[off_axis > reach] = np.nan

    window: dict[str, slice | NDArray] = {}
    for k, (dim, values) in enumerate(((grid.y, grid.ys), (grid.x, grid.xs))):
        first, last = int(np.floor(np.nanmin(pixels[..., k]))), int(np.ceil(np.nanmax(pixels[..., k])))
        if k and grid.periodic and not 0 <= first <= last < len(values):
            window[dim] = np.arange(first, last + 1) % len(values)
        else:
            first, last = max(first, 0), min(last, len(values) - 1)
            window[dim] = slice(first, last + 1)
        pixels[..., k] -= first
    block = (max(int(cell * per_km[0]), 1), max(int(cell * per_km[1]), 1))
    rows, cols, downstream = (
        np.ascontiguousarray(v, np.float32) for v in (*np.moveaxis(pixels, -1, 0), downstream)
    )
    return LocatedChart(Chart(cell, pixel, rows, cols, block, downstream, rim), projection, origin, window)
