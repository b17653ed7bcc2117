"""The two walls of a warm current: the sharp one on its cold side, and the weak one on its warm side.

Each is found as the cheapest path on the chart, then moved onto the steepest slope in the scene's own pixels.
Lengths are in km, temperatures in K and slopes in K/km.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.tracing.chart import View
from geoseg.tracing.paths import (
    cheapest_path,
    evenly_spaced,
    lengths_along,
    nearest_on_line,
    right_normals,
    smoothed,
)
from geoseg.tracing.stencils import Field, Points, sample, slopes, smooth

SHORTEST = 100.0
FAINTEST_SLOPE = 0.006  # a front weaker than this is not worth following
FASTEST_COOLING = 0.005  # of the core, along the stream
SECTION = 25.0
WIDTHS = (40.0, 200.0)  # that the warm core may have
REACH = 15.0  # how far a point may move to the steepest slope
LARGEST_ERROR = 100.0


@dataclass(frozen=True)
class Trace:
    """A wall on the chart, from upstream to downstream, with each point's error and slope."""

    points: Points
    error: NDArray
    observed: NDArray[np.bool_]
    slope: NDArray
    contrast: float


@dataclass(frozen=True)
class Sides:
    """Where each cell lies from the north wall: `across` km to its warm side, level with `along` km of it."""

    along: Field
    across: Field
    away_y: Field
    away_x: Field

    @classmethod
    def of(cls, wall: Trace, view: View) -> "Sides":
        line = evenly_spaced(smoothed(wall.points, 8), 1)
        nearest, distance, *away = nearest_on_line(line, right_normals(line), *view.coarse.shape)
        along = (lengths_along(line) * view.chart.cell).astype(np.float32)
        along[[0, -1]] = np.nan
        return cls(along[nearest], distance * np.float32(view.chart.cell), *away)


def north_wall(view: View, least_contrast: float) -> Trace | str:
    """The front next to the warmest water, or the reason that there is none."""
    chart = view.chart
    field = view.coarse
    depth, fall = _below_core(smooth(field), chart.downstream)
    # The shelf front is often the steeper, but it lies in water much colder than the core.
    weight = np.nan_to_num(1 / (1 + np.square(np.square(depth / np.clip(fall / 3, 1, 4)))))
    slope_y, slope_x = (np.nan_to_num(slope * weight / chart.cell) for slope in slopes(field))
    ease = FAINTEST_SLOPE / 4 + 0 * chart.downstream
    path = cheapest_path(slope_y, slope_x, ease, chart.downstream / np.float32(chart.cell * FAINTEST_SLOPE))
    wall = _settle(view, path, 1)
    if wall is None:
        return f"no front runs {SHORTEST:g} km along the corridor with its warm water on the right side"
    return _if_distinct(wall, least_contrast)


def south_wall(view: View, sides: Sides, least_contrast: float) -> Trace | str:
    """The front on the far side of the warm core, or the reason that there is none.

    Where it fades, it is carried on at the width that the stream has elsewhere.
    """
    cell = view.chart.cell
    slope_y, slope_x = (slope / -cell for slope in slopes(smooth(view.coarse)))
    outward = slope_y * sides.away_y + slope_x * sides.away_x
    band = (sides.across > WIDTHS[0]) & (sides.across < WIDTHS[1]) & np.isfinite(sides.along)
    band[[0, -1]] = band[:, [0, -1]] = False
    known = band & np.isfinite(outward)
    if not known.any():
        return "the scene does not reach across the stream"
    bins = (sides.across[known] / cell).astype(int)
    counts = np.bincount(bins)
    cooling = smoothed(np.bincount(bins, np.maximum(outward[known], 0)) / (counts + 0.2 * counts.max()), 1)
    width = float(np.average(np.arange(len(cooling)) + 0.5, weights=cooling**4 + 1e-30)) * cell
    usual = np.exp(-0.5 * np.square(np.log(np.maximum(sides.across, 1) / width) / 0.35))
    slope_y, slope_x = (np.where(known, slope * usual, 0) for slope in (slope_y, slope_x))
    ease = np.where(band, FAINTEST_SLOPE * (0.1 + known * usual**3), np.nan).astype(np.float32)
    path = cheapest_path(slope_y, slope_x, ease, sides.along * np.float32(3 / (cell * FAINTEST_SLOPE)))
    wall = _settle(view, path, -1)
    if wall is None:
        return f"the scene holds less than {SHORTEST:g} km of the stream's warm side"
    return _if_distinct(wall, least_contrast)


def _if_distinct(wall: Trace, least: float) -> Trace | str:
    if wall.contrast >= least:
        return wall
    return f"the contrast across the best front is {max(wall.contrast, 0):.2f} K, below {least:g} K"


def _below_core(field: Field, downstream: Field) -> tuple[Field, Field]:
    """How much colder each cell is than the core abreast of it, and the whole fall across the corridor there."""
    inside = np.isfinite(field + downstream)
    section = (np.nan_to_num(downstream) / SECTION).astype(int)
    count = section.max() + 1
    drift = FASTEST_COOLING * SECTION * np.arange(count)
    extremes = []
    for sign in (1, -1):
        most = np.full(count, -1e4, np.float32)
        np.maximum.at(most, section[inside], sign * field[inside])
        # A section that cloud or the scene's edge has cut off from the core borrows it from its neighbours.
        onward = np.maximum.accumulate(most + drift) - drift
        backward = np.maximum.accumulate((most - drift)[::-1])[::-1] + drift
        extremes.append(sign * np.maximum(onward, backward).astype(np.float32))
    return extremes[0][section] - field, (extremes[0] - extremes[1])[section]


def _settle(view: View, path: Points, sign: int) -> Trace | None:
    """Move a path of cells onto the front, whose warm side is to the right if `sign` is 1, and measure it."""
    chart = view.chart
    path = _trimmed(path, view.coarse)
    if len(path) < 3 or lengths_along(path)[-1] * chart.cell < SHORTEST:
        return None
    spacing = min(max(chart.pixel, 4.0), chart.cell)
    line = evenly_spaced(smoothed(path, 2), spacing / chart.cell)
    normals = right_normals(smoothed(line, 4))

    step, half = REACH / 6, max(round(chart.pixel / (REACH / 3)), 1)
    offsets = step * np.arange(-6 - half, 7 + half)
    profiles = sample(view.estimate, chart.pixels(_across(line, normals, offsets / chart.cell)))
    rise = sign * (profiles[:, 2 * half :] - profiles[:, : -2 * half]) / (2 * half * step)
    rise = smoothed(np.fmax(rise, 0), 2 if sign > 0 else 6)
    offsets = offsets[half:-half]
    # The centre of the slope's peak, and not its top, which noise and the pixels' edges would move.
    peak = (rise * np.exp(-0.5 * (offsets / REACH) ** 2)) ** 4 + 1e-14
    peak /= peak.sum(1, keepdims=True)
    line = smoothed(line + normals * smoothed(peak @ offsets, 2)[:, None] / chart.cell, 1)
    slope = (peak * rise).sum(1)

    uncertainty, clear = view.quality(line)
    error = np.hypot(uncertainty / np.maximum(slope, 1e-6), 0.2 * chart.pixel)
    observed = clear & (slope > FAINTEST_SLOPE)
    contrast = _contrast(view, line[::3], sign * normals[::3], beyond=sign > 0)
    return Trace(line, np.fmin(error, LARGEST_ERROR), observed, slope, contrast)


def _across(line: Points, normals: Points, offsets: NDArray) -> Points:
    return line[:, None] + normals[:, None] * offsets[:, None]


def _trimmed(path: Points, field: Field) -> Points:
    """Drop the ends that lie off the sea, or that only creep along its edge after the front has left."""
    around = sample(field, path[:, None] + np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]))
    inner = np.flatnonzero(np.isfinite(around).all(1))
    return path[max(inner[0] - 1, 0) : inner[-1] + 2] if inner.size else path[:0]


def _contrast(view: View, line: Points, normals: Points, beyond: bool) -> float:
    """The mean rise over 80 km across a line, less (if `beyond`) the even slope of the sea around it."""
    offsets = np.array([-120, -40, -20, 0, 20, 40, 120]) / view.chart.cell
    rises = np.diff(sample(view.coarse, _across(line, normals, offsets)))
    counts = np.isfinite(rises).sum(0)
    means = np.nansum(rises, 0) / np.maximum(counts, 1)
    around = means[[0, -1]][counts[[0, -1]] > 0]
    return float(means[1:-1].sum() - (max(around.min(), 0) if beyond and around.size else 0))
