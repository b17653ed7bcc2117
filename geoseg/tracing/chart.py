"""One scene, seen both in its own pixels and on a coarser chart of square cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geoseg.tracing.stencils import Field, block_mean, sample


@dataclass(frozen=True)
class Chart:
    """Square cells over a corridor, laid out so that the warm side is to the right, looking downstream.

    Attributes
    ----------
    cell, pixel : float
        The sizes of a cell and of the scene's pixels, km.
    rows, cols : ndarray
        The scene's fractional row and column at each cell.
    block : (int, int)
        The scene's rows and columns that fit in a cell.
    downstream : ndarray
        Each cell's distance along the corridor, km; NaN outside it and on the chart's border.
    """

    cell: float
    pixel: float
    rows: Field
    cols: Field
    block: tuple[int, int]
    downstream: Field

    @cached_property
    def blocks(self) -> NDArray:
        """Where each cell lies among the scene's blocks."""
        return (np.stack([self.rows, self.cols], -1) + 0.5) / self.block - 0.5

    def pixels(self, points: NDArray) -> NDArray:
        """The scene's (row, column) at points of the chart."""
        return np.stack([sample(self.rows, points), sample(self.cols, points)], -1)


@dataclass(frozen=True)
class View:
    """One time. `estimate` and `uncertainty` are in kelvin, and `clear` is true where a pixel was observed."""

    chart: Chart
    estimate: Field
    uncertainty: Field
    clear: NDArray[np.bool_]

    @cached_property
    def coarse(self) -> Field:
        """The estimate on the chart's cells."""
        return sample(block_mean(self.estimate, *self.chart.block), self.chart.blocks)

    def quality(self, points: NDArray) -> tuple[Field, NDArray[np.bool_]]:
        """The uncertainty at points of the chart, and whether each was observed."""
        pixels = self.chart.pixels(points)
        uncertainty = sample(self.uncertainty, pixels)
        nearest = np.clip(np.rint(np.nan_to_num(pixels)).astype(int), 0, np.subtract(self.clear.shape, 1))
        return uncertainty, self.clear[nearest[..., 0], nearest[..., 1]] & np.isfinite(uncertainty)
