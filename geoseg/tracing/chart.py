"""One scene, seen both in its own pixels and on a coarser chart of square cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geoseg.tracing.stencils import Field, Points, block_mean, sample

SECTION = 25.0  # km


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
    rim : ndarray of bool
        The cells at the edge of the scene.
    """

    cell: float
    pixel: float
    rows: Field
    cols: Field
    block: tuple[int, int]
    downstream: Field
    rim: NDArray[np.bool_]

    @cached_property
    def blocks(self) -> Points:
        """Where each cell lies among the scene's blocks."""
        return (np.stack([self.rows, self.cols], -1) + 0.5) / self.block - 0.5

    @cached_property
    def sections(self) -> NDArray:
        """The number of the slice across the corridor in which each cell lies, or -1."""
        return np.nan_to_num(self.downstream / SECTION, nan=-1).astype(np.int32)

    def pixels(self, points: Points) -> Points:
        """The scene's (row, column) at points of the chart."""
        pixels = np.empty(points.shape)
        pixels[..., 0], pixels[..., 1] = sample(self.rows, points), sample(self.cols, points)
        return pixels


@dataclass(frozen=True)
class ChartedMap:
    """One time. The `estimate` and its `uncertainty` are in kelvin, and `clear` marks observed pixels."""

    chart: Chart
    estimate: Field
    uncertainty: Field
    clear: NDArray[np.bool_]

    @cached_property
    def coarse(self) -> Field:
        """The estimate on the chart's cells."""
        block = self.chart.block
        return sample(
            self.estimate if block == (1, 1) else block_mean(self.estimate, *block), self.chart.blocks
        )

    def quality(self, points: Points) -> tuple[Field, NDArray[np.bool_]]:
        """The uncertainty at points of the chart, and whether each was observed."""
        pixels = self.chart.pixels(points)
        uncertainty = sample(self.uncertainty, pixels)
        nearest = np.fmin(np.fmax(pixels + 0.5, 0), np.subtract(self.clear.shape, 1)).astype(int)
        return uncertainty, self.clear[nearest[..., 0], nearest[..., 1]] & np.isfinite(uncertainty)
