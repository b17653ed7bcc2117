"""Where a scene's pixels lie on the Earth."""

from __future__ import annotations

import json
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from geoseg.axes import Floats, even, horizontal_axes, indices_at, positions_at, role, time_dim, unwrapped
from geoseg.errors import GeosegError
from geoseg.projections import (
    LONLAT_ATTRS,
    axis_attrs,
    crs_of,
    finite,
    geod,
    grid_mapping,
    is_lonlat,
    to_lonlat,
)

if TYPE_CHECKING:
    import pyproj

__all__ = ["KM_PER_DEGREE", "Box", "Grid", "time_dim"]

KM_PER_DEGREE = 111.195
MOST_PIXELS = 2**35  # fifty global grids at 0.01°

Box = tuple[float, float, float, float]

_METRES = {"km": 1e3, "kilometer": 1e3, "kilometers": 1e3, "kilometre": 1e3, "kilometres": 1e3}


@dataclass(frozen=True, eq=False)
class Grid:
    """A rectilinear grid in longitude and latitude, in a map projection, or in bare pixels.

    Attributes
    ----------
    y, x : str
        The dimensions that run north-south and east-west, whatever their order in the data.
    ys, xs : ndarray
        Pixel centres in the stored order and units. Longitudes are unwrapped to be monotonic, and an
        axis that is even but for rounding is made exactly even.
    geographic : bool
        Whether the coordinates are degrees of latitude and longitude.
    mapping : str
        A projected grid's CF grid-mapping attributes, as JSON.
    scale : float
        Units of the projection in one unit of `xs` and `ys`.

    Examples
    --------
    >>> Grid.regular((-76, 34, -72, 36), 0.5).shape
    (4, 8)
    """

    y: str
    x: str
    ys: Floats
    xs: Floats
    geographic: bool = False
    mapping: str = ""
    scale: float = 1.0

    @classmethod
    def of(cls, data: xr.DataArray | xr.Dataset) -> Grid:
        """Find the grid of labelled data, reading only its coordinates."""
        found, variables = horizontal_axes(data), data.coords.variables
        mapping = grid_mapping(data)
        lonlat = (
            "latitude" in found and "longitude" in found and found["latitude"][0] != found["longitude"][0]
        )
        planar = "y" in found and "x" in found and found["y"][0] != found["x"][0]
        if lonlat:
            axes = [found["latitude"], found["longitude"]]
        elif planar:
            axes = [found["y"], found["x"]]
        else:
            field = max(data.values(), key=np.ndim, default=data) if isinstance(data, xr.Dataset) else data
            axes = [(dim, dim) for dim in field.dims if dim != time_dim(data)][-2:]
            if len(axes) < 2:
                raise GeosegError(f"a map needs two axes besides time, but the data has {tuple(field.dims)}.")
        located = all(name in variables and variables[name].dtype.kind in "fiu" for _, name in axes)
        ys, xs = (
            np.asarray(variables[name].values if located else np.arange(data.sizes[dim]), float)
            for dim, name in axes
        )
        y, x = (str(dim) for dim, _ in axes)
        degrees = (
            located
            and not mapping
            and (y.lower(), x.lower()) == ("y", "x")
            and all(variables[name].attrs.get("units") in ("degree", "degrees") for _, name in axes)
        )
        if lonlat or degrees or (located and is_lonlat(mapping)):
            return _evened(cls(y, x, ys, xs, geographic=True))
        if not (located and mapping):
            return cls(y, x, ys, xs)
        units = str(variables[axes[1][1]].attrs.get("units", "")).lower()
        scale = _METRES.get(units, 1.0)
        if units.startswith("rad"):  # a geostationary imager's scan angles
            scale = float(mapping.get("perspective_point_height", 1.0))
        text = json.dumps(mapping, sort_keys=True, default=lambda value: value.tolist())
        return _evened(cls(y, x, ys, xs, mapping=text, scale=scale))

    @classmethod
    def regular(cls, bbox: Box, resolution: float | tuple[float, float]) -> Grid:
        """Cover (west, south, east, north) with cells of `resolution` degrees, or of (dlat, dlon)."""
        west, south, east, north = checked_box(bbox)
        dy, dx = np.broadcast_to(np.asarray(resolution, float), 2)
        if not (0 < dy <= 180 and 0 < dx <= 360):
            raise GeosegError(f"a resolution of {resolution} is impossible. Give it in degrees, above zero.")
        ny, nx = (max(int(np.ceil(cells - 0.01)), 1) for cells in ((north - south) / dy, (east - west) / dx))
        if ny * nx > MOST_PIXELS:
            raise GeosegError(f"a grid of {ny} by {nx} pixels is too large. Choose a coarser resolution.")
        ys, xs = south + dy * (np.arange(ny) + 0.5), west + dx * (np.arange(nx) + 0.5)
        return cls("lat", "lon", ys.round(10), xs.round(10), geographic=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> tuple:
        return self.y, self.x, self.ys.tobytes(), self.xs.tobytes(), self.geographic, self.mapping, self.scale

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.ys.size, self.xs.size

    @property
    def georeferenced(self) -> bool:
        """Whether the pixels have a place on the Earth."""
        return self.geographic or bool(self.mapping)

    @property
    def crs(self) -> pyproj.CRS | None:
        """The coordinate reference system, in which positions are ``scale * xs`` and ``scale * ys``."""
        return crs_of(self.mapping) if self.georeferenced else None

    @cached_property
    def periodic(self) -> bool:
        """Whether the last column is the neighbour of the first, round the globe."""
        if not self.geographic or self.xs.size < 3:
            return False
        step = abs(self.xs[-1] - self.xs[0]) / (self.xs.size - 1)
        return bool(abs(step * self.xs.size - 360) < step / 2)

    @cached_property
    def repeated(self) -> int:
        """How many of the last columns repeat the first, as where a global grid has both -180 and 180."""
        if not self.geographic or self.xs.size < 4:
            return 0
        step = abs(self.xs[-1] - self.xs[0]) / (self.xs.size - 1)
        extra = self.xs.size - 360 / step if step else 0
        return round(extra) if extra > 0.5 and abs(extra - round(extra)) < 0.25 else 0

    @cached_property
    def pixel_km(self) -> float:
        """The side of a square as large as the central pixel."""
        dy, dx = self.window(
            *(slice(max(size // 2 - 1, 0), size // 2 + 1) for size in self.shape)
        ).spacing_km()
        return float(np.sqrt(dy.mean() * dx.mean()))

    def check(self) -> None:
        """Refuse axes along which neighbouring pixels are not neighbours on the Earth."""
        for name, axis in ((self.y, self.ys), (self.x, self.xs)) if self.georeferenced else ():
            steps = np.diff(axis)
            if not (np.isfinite(axis).all() and ((steps > 0).all() or (steps < 0).all())):
                raise GeosegError(f"the {name} values are missing or out of order. Mend that axis.")
        if self.geographic and np.abs(self.ys).max() > 90.5:
            raise GeosegError(f"the latitudes reach {np.abs(self.ys).max():g}. Give them in degrees.")

    def window(self, rows: slice, cols: slice) -> Grid:
        """The grid of a block of pixels."""
        return replace(self, ys=self.ys[rows], xs=self.xs[cols])

    def coords(self) -> dict[str, xr.Variable]:
        """CF coordinates that `Grid.of` reads back as this grid."""
        coords: dict[str, xr.Variable] = {}
        north, east = LONLAT_ATTRS if self.geographic else ({}, {})
        if self.mapping:
            north, east = axis_attrs(crs_of(self.mapping))
            coords["crs"] = xr.Variable((), np.int32(0), json.loads(self.mapping))
        coords[self.y] = xr.Variable(self.y, self.ys * self.scale, north)
        coords[self.x] = xr.Variable(self.x, self.xs * self.scale, east)
        return coords

    def coordinate_attrs(self, name: Hashable, variable: xr.Variable) -> dict[str, Any]:
        """A coordinate's attributes, made CF's if only a grid mapping told that it is in degrees."""
        if (
            self.geographic
            and variable.dims in ((self.y,), (self.x,))
            and role(name, variable.attrs) in ("y", "x")
        ):
            return dict(LONLAT_ATTRS[variable.dims == (self.x,)])
        return {key: value for key, value in variable.attrs.items() if key != "bounds"}

    def spacing_km(self) -> tuple[Floats, Floats]:
        """Distances between rows and between columns: positive, 2-D, and broadcastable to `shape`."""
        if not self.georeferenced:
            return np.ones((1, 1)), np.ones((1, 1))
        if self.geographic:
            dy, dx = _steps(self.ys, self.xs), _steps(self.xs, self.ys)
            shrink = np.maximum(np.cos(np.radians(self.ys)), np.radians(dy) / 4)
            return KM_PER_DEGREE * dy[:, None], KM_PER_DEGREE * shrink[:, None] * dx
        # Map scale varies slowly, so measure it at a few pixels and interpolate.
        rows, cols = (np.linspace(0, size - 1, min(size, 129)) for size in self.shape)
        spacings = []
        for down, across in ((0.5, 0.0), (0.0, 0.5)):
            ends = (self.lonlat(rows[:, None] + sign * down, cols + sign * across) for sign in (-1, 1))
            km = geod().inv(*next(ends), *next(ends))[2] / 1e3
            seen = np.isfinite(km)
            km[~seen] = km[seen].max() if seen.any() else 1.0
            km = np.array([np.interp(np.arange(self.shape[0]), rows, line) for line in km.T])
            spacings.append(np.array([np.interp(np.arange(self.shape[1]), cols, line) for line in km.T]))
        return spacings[0], spacings[1]

    def lonlat(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Floats, Floats]:
        """Longitude and latitude of fractional indices, NaN off the Earth; x and y if not georeferenced."""
        y, x = np.broadcast_arrays(positions_at(self.ys, rows), positions_at(self.xs, cols))
        if not self.mapping:
            return x, y
        return finite(*to_lonlat(self.mapping).transform(x * self.scale, y * self.scale))

    def index(self, lon: ArrayLike, lat: ArrayLike) -> tuple[Floats, Floats]:
        """Fractional rows and columns of places, which may lie beyond the grid: the inverse of `lonlat`."""
        x, y = np.broadcast_arrays(np.asarray(lon, float), np.asarray(lat, float))
        if self.mapping:
            x, y = finite(*to_lonlat(self.mapping).transform(x, y, direction="INVERSE"))
            x, y = x / self.scale, y / self.scale
        elif self.geographic:
            centre = (self.xs[0] + self.xs[-1]) / 2
            if x.size and max(np.fmax.reduce(x, None) - centre, centre - np.fmin.reduce(x, None)) > 180:
                x = x - 360 * np.rint((x - centre) / 360)
        return indices_at(self.ys, y), indices_at(self.xs, x)

    def nearest_pixels(self, lon: ArrayLike, lat: ArrayLike, reach: int) -> tuple[NDArray, NDArray, NDArray]:
        """The rows and columns within `reach` pixels of each point, its own first and then by distance.

        Both are (point, candidate), and lie on the map. The third array says which of the points do.
        """
        shifts = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, 1, -1)
        at = np.nan_to_num(np.array(self.index(lon, lat)), nan=-9)[..., None]
        sizes = np.reshape(self.shape, (2, 1, 1))
        inside = ((at >= -0.5) & (at <= sizes - 0.5)).all(0)[:, 0]
        pixels = np.clip(np.rint(at), 0, sizes - 1).astype(np.intp) + shifts
        pixels = np.take_along_axis(pixels, ((pixels - at) ** 2).sum(0).argsort(-1, kind="stable")[None], -1)
        if self.periodic:
            pixels[1] %= self.shape[1]
        pixels = np.clip(pixels, 0, sizes - 1)
        return pixels[0], pixels[1], inside


@lru_cache(16)
def _evened(grid: Grid) -> Grid:
    """The grid with its axes mended. Scenes on one grid share it, and so what is worked out from it."""
    ys, xs = grid.ys.copy(), grid.xs.copy()
    return replace(grid, ys=even(ys), xs=even(unwrapped(xs) if grid.geographic else xs))


def checked_box(bbox: Any) -> Box:
    """Return (west, south, east, north) in degrees, with east above west even across the date line."""
    try:
        west, south, east, north = (
            float(side) for side in (bbox.split(",") if isinstance(bbox, str) else bbox)
        )
    except (TypeError, ValueError):
        raise GeosegError(f"the box {bbox!r} is not four numbers. Give west,south,east,north.") from None
    if not (-90 <= south < north <= 90 and max(abs(west), abs(east)) <= 540 and 0 < abs(east - west) <= 360):
        raise GeosegError(
            f"the box {west:g},{south:g},{east:g},{north:g} is impossible. "
            "Give west,south,east,north in degrees, with south below north."
        )
    return west, south, west + ((east - west) % 360 or 360), north


def _steps(axis: Floats, other: Floats) -> Floats:
    """The step at each pixel, or just one where all are equal. A lone row's pixels are square."""
    if axis.size < 2:
        return _steps(other, axis)[:1] if other.size > 1 else np.ones(1)
    steps = np.abs(np.gradient(axis))
    return steps.mean(keepdims=True) if np.ptp(steps) <= 1e-6 * steps[0] else steps
