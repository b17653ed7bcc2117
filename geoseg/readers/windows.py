"""Which rows and columns of a file to read."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from geoseg.axes import even, rejoined, unwrapped
from geoseg.grid import Box, Grid

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Subset:
    """The file's rows and columns that make up `grid`, in its order."""

    grid: Grid
    rows: Indices
    cols: Indices

    @classmethod
    def whole(cls, grid: Grid) -> "Subset":
        """Every pixel, as stored."""
        return cls(grid, *(np.arange(size) for size in grid.shape))

    def rejoined(self) -> "Subset":
        """This window in one piece, if sorting its longitudes has split it."""
        if not self.grid.geographic or (order := rejoined(self.grid.xs)) is None:
            return self
        xs = even(unwrapped(self.grid.xs[order] % 360))
        return Subset(replace(self.grid, xs=xs - 360 * (xs.min() >= 180)), self.rows, self.cols[order])

    def part(self, cut: "Subset") -> "Subset":
        """The file's rows and columns for a window on this window's grid."""
        return Subset(cut.grid, self.rows[cut.rows], self.cols[cut.cols])

    def aligned(self, other: Grid) -> "Subset | None":
        """This window reordered to give `other`, if that is the same but for flips and whole turns."""
        grid = self.grid
        if grid.shape != other.shape or (grid.geographic, grid.mapping) != (other.geographic, other.mapping):
            return None
        if np.array_equal(grid.ys, other.ys) and np.array_equal(grid.xs, other.xs):
            return replace(self, grid=other)
        plane = replace(grid, mapping="")
        rows, cols = plane.index(grid.xs[0], other.ys)[0], plane.index(other.xs, grid.ys[0])[1]
        picks = []
        for at, indices in ((rows, self.rows), (cols, self.cols)):
            whole = np.rint(at).astype(int) % indices.size if grid.periodic and at is cols else np.rint(at)
            if np.abs(at - np.rint(at)).max() > 0.05 or whole.min() < 0 or whole.max() >= indices.size:
                return None
            picks.append(indices[whole.astype(int)])
        return Subset(other, *picks)


def window(grid: Grid, box: Box | None) -> Subset | None:
    """The pixels whose centres lie in a box, if any do, with longitudes as the box gives them."""
    rows, cols = (np.arange(size) for size in grid.shape)
    if box is None:
        return Subset.whole(grid)
    if not grid.geographic:
        return _projected_window(grid, box)
    west, south, east, north = box
    slack = 2e-5  # of float32 near 180°
    rows = rows[(grid.ys >= south - slack) & (grid.ys <= north + slack)]
    lon = grid.xs - 360 * np.floor((grid.xs - west + slack) / 360)
    cols = cols[lon <= east + slack]
    if not (rows.size and cols.size):
        return None
    eastward = cols[np.unique(lon[cols].round(4), return_index=True)[1]]
    if eastward.size > 1 and np.diff(lon[eastward]).max() > 1.5 * np.abs(np.diff(grid.xs)).max():
        cols, lon = np.arange(grid.xs.size), grid.xs  # the box takes both ends of a grid that does not wrap
    else:
        cols = eastward if grid.xs[-1] >= grid.xs[0] else eastward[::-1]
    return Subset(replace(grid, ys=grid.ys[rows], xs=lon[cols]), rows, cols)


def _projected_window(grid: Grid, box: Box) -> Subset | None:
    """The rectangle round the box's outline, and round those of a sample of pixels that lie within it."""
    west, south, east, north = box
    along = np.linspace(0, 4, 8001)
    lon, lat = (
        np.interp(along, range(5), [west, east, east, west, west]),
        np.interp(along - 1, range(4), [south, north, north, south]),
    )
    outline = np.stack(grid.index(lon, lat))
    sample = np.stack(np.meshgrid(*(np.linspace(0, size - 1, min(size, 257)) for size in grid.shape)))
    points = np.hstack([outline, sample[:, within(*grid.lonlat(*sample), box)]])
    points = points[:, ((points > -0.5) & (points < np.array(grid.shape)[:, None] - 0.5)).all(0)]
    if not points.size:
        return None
    rows, cols = (np.arange(round(axis.min()), round(axis.max()) + 1) for axis in points)
    return Subset(replace(grid, ys=grid.ys[rows], xs=grid.xs[cols]), rows, cols)


def within(lon: NDArray, lat: NDArray, box: Box) -> NDArray[np.bool_]:
    """Whether places lie in a box."""
    west, south, east, north = box
    return (lat >= south) & (lat <= north) & ((lon - west) % 360 <= east - west)


def runs(indices: Indices) -> list[tuple[slice, int]]:
    """Cut indices into contiguous stretches: the slice to read, and 1 or -1 for its direction."""
    steps = np.diff(indices)
    direction = -1 if 2 * np.count_nonzero(steps == -1) > steps.size else 1
    edges = [0, *(np.flatnonzero(steps != direction) + 1).tolist(), indices.size]
    ends = (sorted((int(indices[a]), int(indices[b - 1]))) for a, b in pairwise(edges))
    return [(slice(low, high + 1), direction) for low, high in ends]
