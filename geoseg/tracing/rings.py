"""Rings: round patches that are warmer, or colder, than the water on every side."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from geoseg.tracing.chart import View
from geoseg.tracing.stencils import Field, Points, block_mean, sample, smooth
from geoseg.tracing.walls import Sides

RADII = (25.0, 150.0)  # km
RAYS = 24
ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS
DIRECTIONS = np.column_stack([np.sin(ANGLES), np.cos(ANGLES)])
RAY_STEP = 7.5  # km
RAY = np.arange(0, RADII[1] + 46, RAY_STEP)
# Keeps an outline's mean radius, its offset and its ellipticity.
LOW_HARMONICS = (1 + 2 * sum(np.cos(n * (ANGLES[:, None] - ANGLES)) for n in (1, 2))) / RAYS
CORE_WIDTH = 70.0  # km: a cold patch nearer than this to the north wall is in the stream


@dataclass(frozen=True)
class Outline:
    """A ring on the chart. Its radius is in km, and its contrast in K is positive if it is warm."""

    centre: Points
    points: Points
    radius: float
    contrast: float
    error: float
    observed: float


def find_rings(view: View, sides: Sides | None, least_contrast: float) -> list[Outline]:
    """Warm rings on the cold side of the north wall and cold rings on its warm side, strongest first."""
    cell = view.chart.cell
    factor = max(round(20 / cell), 1)
    field = smooth(block_mean(view.coarse, factor, factor))
    reaches = np.unique(np.rint(np.array([60, 100, 160]) / (factor * cell)).clip(1).astype(np.int64))
    seeds = _standing_out(field, reaches, 0.3 * least_contrast)
    centres, signs = (seeds[:, :2] + 0.5) * factor - 0.5, seeds[:, 2]
    if sides is not None:
        keep = signs * sample(sides.across, centres) < 0
        centres, signs = centres[keep], signs[keep]
    if not len(signs):
        return []

    for _ in range(3):
        radii, drops, slope = _edges(view, centres, signs)
        edges = centres[:, None] + DIRECTIONS * radii[..., None] / cell
        centres = centres + 2 * (edges.mean(1) - centres)
    radius = np.sqrt(np.square(edges - centres[:, None]).sum(2).mean(1)) * cell
    drops = np.sort(np.nan_to_num(drops), 1)
    contrast = drops[:, RAYS // 2]
    uncertainty, clear = view.quality(edges)
    doubt = np.sort(uncertainty, 1)[:, RAYS // 2]
    good = (contrast >= np.fmax(least_contrast, doubt)) & (drops[:, 2] > 0.35 * contrast)
    good &= (radius >= max(RADII[0], 1.5 * view.chart.pixel)) & (radius <= RADII[1])
    good &= radii.max(1) < 2.2 * radii.min(1)
    if sides is not None:
        across = np.nan_to_num(-signs[:, None] * sample(sides.across, edges), nan=np.inf)
        good &= across.min(1) > np.where(signs > 0, -cell, CORE_WIDTH)

    rings: list[Outline] = []
    for k in sorted(np.flatnonzero(good), key=lambda k: -contrast[k]):
        if all(np.hypot(*(ring.centre - centres[k])) * cell > max(ring.radius, radius[k]) for ring in rings):
            error = np.hypot(doubt[k] / max(slope[k], 1e-6), 0.2 * view.chart.pixel)
            measures = radius[k], signs[k] * contrast[k], error, clear[k].mean()
            rings.append(Outline(centres[k], edges[k], *map(float, measures)))
    return rings


def _edges(view: View, centres: Points, signs: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Along each ray from each centre: the distance to the edge and the fall across it; and the mean slope."""
    points = centres[:, None, None] + DIRECTIONS[:, None] * (RAY[:, None] / view.chart.cell)
    profiles = sample(view.coarse, points) * signs[:, None, None].astype(np.float32)
    fall = np.fmax(profiles[..., :-2] - profiles[..., 2:], 0)
    middles = RAY[1:-1]
    # The root favours a fall on all sides over a cliff on one, such as a wall that passes by.
    typical = middles[(np.sqrt(fall).mean(1) * (middles > 10)).argmax(1)]
    peak = (fall * np.exp(-0.5 * (np.log(middles / typical[:, None]) / 0.45) ** 2)[:, None]) ** 4
    peak += 1e-12 * (middles == typical[:, None])[:, None]
    peak /= peak.sum(2, keepdims=True)
    radii = np.maximum(peak @ middles @ LOW_HARMONICS, 1)
    inside = 0.5 * typical[:, None] >= RAY
    core = (profiles.mean(1) * inside).sum(1, where=inside) / inside.sum(1)
    moat = (radii[..., None] <= RAY) & (radii[..., None] + 40 >= RAY)
    drops = core[:, None] - np.fmin.reduce(np.where(moat, profiles, np.nan), 2)
    return radii, drops, (peak * fall).sum(2).mean(1) / (2 * RAY_STEP)


@njit(cache=True, nogil=True, error_model="numpy")
def _standing_out(field: Field, reaches: NDArray, least: float) -> Points:
    """The (row, column, sign) of each peak of contrast with seven of eight points on a circle around."""
    ny, nx = field.shape
    score = np.zeros((ny + 2, nx + 2), np.float32)
    for reach in reaches:
        slant = round(reach * 0.7071)
        for i in range(ny):
            for j in range(nx):
                lowest = low = np.inf
                highest = high = -np.inf
                for di in range(-1, 2):
                    for dj in range(-1, 2):
                        if di or dj:
                            far = slant if di and dj else reach
                            there = field[
                                min(max(i + di * far, 0), ny - 1), min(max(j + dj * far, 0), nx - 1)
                            ]
                            gap = field[i, j] - there
                            gap = gap if gap == gap else 0.0
                            low, lowest = min(low, max(lowest, gap)), min(lowest, gap)
                            high, highest = max(high, min(highest, gap)), max(highest, gap)
                contrast = low if low > 0 else min(high, 0.0)
                if abs(contrast) > abs(score[i + 1, j + 1]):
                    score[i + 1, j + 1] = contrast
    seeds = np.empty((ny * nx, 3))
    count = 0
    for i in range(ny):
        for j in range(nx):
            here = score[i + 1, j + 1]
            top = abs(here) > least
            for k in range(9 * top):
                top &= here * here >= here * score[i + k // 3, j + k % 3]
            if top:
                seeds[count, 0], seeds[count, 1], seeds[count, 2] = i, j, np.sign(here)
                count += 1
    return seeds[:count]
