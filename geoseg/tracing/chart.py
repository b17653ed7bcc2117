"""One scene, seen both in its own pixels and on a coarser chart of square cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from geoseg.tracing.lines import running_mean
from geoseg.tracing.stencils import Field, Points, along_rays, block_mean, filled, sample

SECTION = 25.0  # km
FEWEST_DRAWS = 8  # fewer give a worse spread than the uncertainty does
DRAW_REACH = 60.0  # km either side of a front within which a draw's own is looked for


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
    warm_flank : ndarray of bool
        The cells of the corridor that lie well to the warm side of its axis.
    inside : ndarray of bool
        The cells that lie within the scene's frame.
    """

    cell: float
    pixel: float
    rows: Field
    cols: Field
    block: tuple[int, int]
    downstream: Field
    warm_flank: NDArray[np.bool_]
    inside: NDArray[np.bool_]

    @cached_property
    def rim(self) -> NDArray[np.bool_]:
        """The cells at the scene's frame, and beyond it."""
        return binary_dilation(~self.inside, np.ones((3, 3)))

    @cached_property
    def blocks(self) -> Points:
        """Where each cell lies among the scene's blocks."""
        return (np.stack([self.rows, self.cols], -1) + 0.5) / self.block - 0.5

    @cached_property
    def sections(self) -> NDArray:
        """The number of the slice across the corridor in which each cell lies, or -1."""
        return filled(self.downstream / SECTION, -1).astype(np.int32)

    def pixels(self, points: Points) -> Points:
        """The scene's (row, column) at points of the chart."""
        pixels = np.empty(points.shape)
        pixels[..., 0], pixels[..., 1] = sample(self.rows, points), sample(self.cols, points)
        return pixels

    def transects(self, field: Field, points: Points, normals: Points, offsets: NDArray) -> Field:
        """A field of the scene, on (point, offset), at `offsets` km along each point's unit normal."""
        pixels = self.pixels(points)
        per_km = (self.pixels(points + normals) - pixels) / self.cell
        return along_rays(field, pixels, per_km, offsets.astype(float))

    def averaged(self, field: Field) -> Field:
        """A field of the scene on the cells."""
        return sample(field if self.block == (1, 1) else block_mean(field, *self.block), self.blocks)


@dataclass(frozen=True)
class ChartedMap:
    """One time, in the scene's pixels.

    The `estimate` and each of the `draws` are in °C, the `uncertainty` is in K, `clear` marks what was
    observed, and `recent` what was within a day: a map between two scenes has only that.
    """

    chart: Chart
    estimate: Field
    uncertainty: Field
    clear: NDArray[np.bool_]
    recent: NDArray[np.bool_]
    draws: Sequence[Field] = ()

    @cached_property
    def coarse(self) -> Field:
        """The estimate on the chart's cells."""
        return self.chart.averaged(self.estimate)

    @cached_property
    def clear_share(self) -> Field:
        """The part of each cell that was seen recently."""
        return filled(self.chart.averaged(self.recent.astype(np.float32)))

    def quality(self, points: Points) -> tuple[Field, NDArray[np.bool_]]:
        """The uncertainty at points of the chart, and whether each was observed."""
        pixels = self.chart.pixels(points)
        uncertainty = sample(self.uncertainty, pixels)
        nearest = np.fmin(np.fmax(pixels + 0.5, 0), np.subtract(self.clear.shape, 1)).astype(int)
        return uncertainty, self.clear[nearest[..., 0], nearest[..., 1]] & np.isfinite(uncertainty)

    def position_error(
        self, points: Points, normals: Points, slope: NDArray, step: NDArray | float
    ) -> NDArray:
        """One standard deviation, km, of the place of a front that passes through some points.

        With draws it is the spread of the front's place among them. Without, it is the uncertainty over the
        `slope`, K/km. The front's `step` in temperature, K, rises along the unit `normals`.
        """
        if len(self.draws) < FEWEST_DRAWS:
            return self.quality(points)[0] / (slope + 1e-6)
        offsets = np.linspace(-1, 1, 25) * max(DRAW_REACH, 3 * self.chart.pixel)
        mean = self.chart.transects(self.estimate, points, normals, offsets)
        level, band = mean[:, len(offsets) // 2, None], np.reshape(np.maximum(step, 0.1) / 4, (-1, 1))
        warm, shifts = np.tanh((mean - level) / band), []
        for draw in self.draws:
            values = self.chart.transects(draw, points, normals, offsets)
            # A draw that is warmer on both sides has not moved its front.
            flanks = filled((values - mean)[:, [0, -1]]).mean(1, keepdims=True, dtype=float)
            bias = running_mean(flanks, np.ones(len(points)), 20)
            shifts.append(np.nansum(np.tanh((values - bias - level) / band) - warm, 1))
        # Moving a profile by x adds x times its whole rise to its integral.
        rise = np.fmax(np.fmax.reduce(warm, 1) - np.fmin.reduce(warm, 1), 0.1)
        return np.std(shifts, 0, ddof=1) * (offsets[1] - offsets[0]) / rise
