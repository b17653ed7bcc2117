"""Rings: round patches that are warmer, or colder, than the water on every side."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.compiling import compiled
from geoseg.tracing.chart import ChartedMap
from geoseg.tracing.paths import WallLine
from geoseg.tracing.stencils import Field, Points, block_mean, interpolate, sample
from geoseg.tracing.walls import StreamCoordinates

RADII = (25.0, 150.0)  # km
SEARCH_CELL = 24.0  # km
RAYS, RAY_POINTS = 16, 14
ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS
DIRECTIONS = np.column_stack([np.sin(ANGLES), np.cos(ANGLES)])
OUTLINE_ANGLES = np.pi * np.arange(2 * RAYS) / RAYS
OUTLINE_DIRECTIONS = np.column_stack([np.sin(OUTLINE_ANGLES), np.cos(OUTLINE_ANGLES)])
# Keeps the mean radius, offset and ellipticity of the rays' ends, at twice as many angles.
LOW_HARMONICS = (1 + 2 * sum(np.cos(n * (ANGLES[:, None] - OUTLINE_ANGLES)) for n in (1, 2))) / RAYS
CORE_WIDTH = 80.0  # km: cool water this near to the north wall lies in the crook of a meander
SIGNIFICANCE = 3.0  # standard deviations
CLOSURE = 0.3  # of a ring's contrast must be there on all rays but one


@dataclass(frozen=True)
class RingOutline:
    """A ring on the chart. Its radius is in km, and its contrast in K is positive if it is warm."""

    centre: Points
    points: Points
    radius: float
    contrast: float
    error: float
    observed: float


def find_rings(view: ChartedMap, sides: StreamCoordinates | None, least_contrast: float) -> list[RingOutline]:
    """Warm rings on the cold side of the north wall and cold rings on its warm side, strongest first."""
    cell, pixel = view.chart.cell, view.chart.pixel
    factor = max(round(SEARCH_CELL / cell), 1)
    reaches = np.array([max(round(km / (factor * cell)), 1) for km in (70, 110, 170)])
    seeds = _standing_out(block_mean(view.coarse, factor, factor), reaches, 0.35 * least_contrast)
    seeds[:, :2], seeds[:, 3] = (seeds[:, :2] + 0.5) * factor - 0.5, seeds[:, 3] * factor
    if sides is not None:
        seeds = seeds[seeds[:, 2] * sample(sides.across, seeds[:, :2]) < 0]
    radii, drops, slope = _cast_rays(view.coarse, seeds, least_contrast)
    drops.sort(1)
    contrast = drops[:, RAYS // 2]
    closed = (contrast >= least_contrast) & (drops[:, 1] > CLOSURE * contrast)
    if not closed.any():
        return []

    seeds, radii, contrast, slope = (
        seeds[closed],
        radii[closed] @ LOW_HARMONICS,
        contrast[closed],
        slope[closed],
    )
    signs, edges = seeds[:, 2], seeds[:, None, :2] + OUTLINE_DIRECTIONS * radii[..., None]
    centres = 2 * edges.mean(1) - seeds[:, :2]
    radius = np.sqrt(np.square(radii).mean(1)) * cell
    uncertainty, clear = view.quality(edges)
    doubt = np.sort(uncertainty, 1)[:, RAYS]
    good = (
        (contrast >= SIGNIFICANCE * np.sort(uncertainty, 1)[:, RAYS // 4])
        & (radius >= max(RADII[0], 1.5 * pixel))
        & (radius <= RADII[1])
    )
    good &= (radii.max(1) < 2.2 * radii.min(1)) & np.isfinite(uncertainty).all(1)
    if sides is not None:
        clearance = np.fmin.reduce(-signs[:, None] * sample(sides.across, edges), 1)
        good &= clearance > np.where(signs > 0, -cell, CORE_WIDTH)
    error = np.hypot(doubt * cell / (slope + 1e-6), 0.2 * pixel)
    measures = np.column_stack([radius, signs * contrast, error, clear.mean(1)]).tolist()

    rings: list[RingOutline] = []
    for k in sorted(np.flatnonzero(good), key=lambda k: -contrast[k]):
        if all(np.hypot(*(ring.centre - centres[k])) * cell > max(ring.radius, radius[k]) for ring in rings):
            rings.append(RingOutline(centres[k], edges[k], *measures[k]))
    return rings


@compiled(error_model="numpy")
def _cast_rays(field: Field, seeds: Points, least: float) -> tuple[Points, Points, NDArray]:
    """Centre each seed in its patch, in place. Returns each ray's length and drop, and the edge's slope."""
    radii, drops, slope = np.zeros((len(seeds), RAYS)), np.zeros((len(seeds), RAYS)), np.zeros(len(seeds))
    profiles = np.empty((RAYS, RAY_POINTS))
    for k, seed in enumerate(seeds):
        for turn in range(4):
            step = seed[3] * (1.3 if turn == 0 else 2.0) / (RAY_POINTS - 1)
            for ray in range(RAYS):
                dy, dx = step * DIRECTIONS[ray, 0], step * DIRECTIONS[ray, 1]
                for n in range(RAY_POINTS):
                    profiles[ray, n] = seed[2] * interpolate(field, seed[0] + n * dy, seed[1] + n * dx)
            slope[k] = _edges(profiles, radii[k], drops[k], turn == 0) / step
            dy = dx = mean = strong = 0.0
            for ray in range(RAYS):
                radii[k, ray] *= step
                share = radii[k, ray] / RAYS
                dy, dx, mean = (
                    dy + 2 * share * DIRECTIONS[ray, 0],
                    dx + 2 * share * DIRECTIONS[ray, 1],
                    mean + share,
                )
                strong += drops[k, ray] > 0.5 * least
            if turn == 3 or strong < RAYS / 2 or (turn and dy * dy + dx * dx < (0.1 * mean) ** 2):
                break
            seed[0], seed[1], seed[3] = seed[0] + dy, seed[1] + dx, mean
    return radii, drops, slope


@compiled(error_model="numpy")
def _edges(profiles: Points, radii: NDArray, drops: NDArray, first: bool) -> float:
    """Find the steepest fall along each ray, and the drop from the core to just beyond it."""
    last = RAY_POINTS - 1
    falls = np.zeros(profiles.shape)
    typical, best, core, slope = last / 2, 0.0, 0.0, 0.0
    for n in range(2, last):
        # The root favours a fall on all sides over a cliff on one, such as a wall that passes by.
        agreement = 0.0
        for ray in range(RAYS):
            if profiles[ray, n - 1] > profiles[ray, n + 1]:
                falls[ray, n] = 0.5 * (profiles[ray, n - 1] - profiles[ray, n + 1])
                agreement += np.sqrt(falls[ray, n])
        if first and agreement > best:
            typical, best = n, agreement
    for ray in range(RAYS):
        core += profiles[ray, int(typical / 3)] / RAYS
    for ray in range(RAYS):
        total, place, height = 1e-16, 1e-16 * typical, 0.0
        for n in range(2, last):
            weight = (falls[ray, n] / (1 + 2 * (n - typical) ** 2 / (n * typical))) ** 4
            total, place, height = total + weight, place + weight * n, height + weight * falls[ray, n]
        radii[ray], slope = place / total, slope + height / (total * RAYS)
        drop = core - profiles[ray, min(round(radii[ray] + 0.45 * typical), last)]
        drops[ray] = drop if drop == drop else 0
    return slope


@compiled(error_model="numpy")
def _standing_out(field: Field, reaches: NDArray, least: float) -> Points:
    """The (row, column, sign, reach) of each peak of contrast with seven of eight points on a circle."""
    ny, nx = field.shape
    margin = reaches[-1]
    padded = np.full((ny + 2 * margin, nx + 2 * margin), np.nan, np.float32)
    for i in range(ny):
        for j in range(nx):
            padded[i + margin, j + margin] = field[i, j]
    score, size = np.zeros((ny + 2, nx + 2), np.float32), np.zeros((ny, nx), np.int64)
    lowest, low, highest, high = np.empty((4, nx), np.float32)
    for reach in reaches:
        for i in range(ny):
            row = field[i]
            lowest[:], low[:], highest[:], high[:] = 1e4, 1e4, -1e4, -1e4
            for ray in range(0, RAYS, RAYS // 8):
                di, dj = round(reach * DIRECTIONS[ray, 0]), round(reach * DIRECTIONS[ray, 1])
                there = padded[i + margin + di, margin + dj :]
                for j in range(nx):
                    gap = row[j] - there[j]
                    gap = gap if gap == gap else np.float32(0)
                    low[j], lowest[j] = min(low[j], max(lowest[j], gap)), min(lowest[j], gap)
                    high[j], highest[j] = max(high[j], min(highest[j], gap)), max(highest[j], gap)
            for j in range(nx):
                contrast = low[j] if low[j] > 0 else min(high[j], np.float32(0))
                if abs(contrast) > 1.15 * abs(score[i + 1, j + 1]):
                    score[i + 1, j + 1], size[i, j] = contrast, reach
    seeds, count = np.empty((ny * nx, 4)), 0
    for i in range(ny):
        for j in range(nx):
            here = score[i + 1, j + 1]
            top = abs(here) > least
            for k in range(9 * top):
                top &= here * here >= here * score[i + k // 3, j + k % 3]
            if top:
                seeds[count, 0], seeds[count, 1], seeds[count, 2], seeds[count, 3] = (
                    i,
                    j,
                    np.sign(here),
                    size[i, j],
                )
                count += 1
    return seeds[:count]


def on_a_sure_side(
    rings: list[RingOutline], north: WallLine, reach: NDArray, cell: float
) -> list[RingOutline]:
    """The rings, less the warm ones that would lie on the warm side of a hidden stream."""
    return [
        ring
        for ring in rings
        if ring.contrast < 0 or (np.hypot(*(north.points - ring.centre).T) * cell >= reach).all()
    ]
