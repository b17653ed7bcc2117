"""Between the passes: one output time solved in cells two pixels wide, for every block to start from."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale import background
from geoseg.estimators.multiscale.arrays import Field, Water
from geoseg.estimators.multiscale.background import Glimpse
from geoseg.estimators.multiscale.bands import Map
from geoseg.estimators.multiscale.cascade import Level, Prior, descend
from geoseg.estimators.multiscale.pyramid import Basin, Cells, basins
from geoseg.estimators.multiscale.settings import Parameters, Sheet
from geoseg.estimators.multiscale.steering import gradient
from geoseg.estimators.multiscale.transfer import enlarge
from geoseg.estimators.multiscale.view import View, cloud_contrast

_EDGE_OVER_MEAN, _EDGE_OVER_NOISE = 3.5, 1.2


@dataclass(frozen=True)
class Own:
    """How the pixels of a view of this very time are to be read. Arrays are in cells."""

    suspect: NDArray[np.uint8] | None
    contrast: float
    age: float = 0.0
    staleness: float = 0.0
    offset: Field | None = None
    noise: Field | None = None


@dataclass(frozen=True)
class Context:
    """The solution in framed cells, and what was learnt on the way."""

    x: Field
    variance: Field
    detail: Field
    noise: Field
    age: Field
    water: Water
    own: list[Own]
    edge_threshold: float
    typical_noise: float
    smoothness: float
    empty: bool


def levels_of(view, water, sheet):
    rows = np.clip(2 * np.arange(len(water)) - 2, 0, sheet.shape[0] - 1)
    levels = basins(water.copy(), np.clip(sheet.dx / sheet.dy, 0.25, 4)[rows])
    noise = [enlarge(view.noise, level.water.shape) for level in levels[:2]]
    coarse = view.noise
    for _ in levels[2:]:
        noise.append(coarse)
        coarse = coarse[np.ix_(*(np.minimum(2 * np.arange((n + 3) // 2), n - 1) for n in coarse.shape))]
    return levels, noise


BLUR, STIFF, SPREAD, AGE = 0.5, 1.0, 0.5, 0.02
GUIDED = 1.0


def solve(
    surface: View, glimpses: list[Glimpse], sheet: Sheet, parameters: Parameters, each: Map = map
) -> Context:
    """Solve one output time."""
    water = surface.water
    seen = [g for g in glimpses if not g.view.empty]
    view = seen[0].view if seen else surface
    levels, noise = levels_of(view, water, sheet)
    prior = Prior(noise, view.typical_noise, view.detail, parameters.smoothness)
    shape, wet = water.shape, water > 0
    if len(seen) <= 1 and (not seen or seen[0].own):
        found = descend(Cells(view.weight * wet, view.value), levels, prior, each)[0]
        x, variance, detail, age = (
            found.x,
            found.variance,
            found.detail,
            np.where(view.weight > 0, np.float32(0), np.nan),
        )
        shifts = {}
    else:
        shift = background.offsets(seen, parameters)
        W = [background.recency(g, parameters) for g in seen]
        mean = sum(np.float32(w / sum(W)) * s for w, s in zip(W, shift))
        ref = shift[0] if seen[0].own else mean
        shifts = {id(g): s - ref for g, s in zip(seen, shift) if g.own and g is not seen[0]}
        base = ref + np.float32(background.RECENTRE) * (mean - ref)
        weights = [
            np.full(ref.shape, w * (background.OWN if g.own else 1), np.float32) for g, w in zip(seen, W)
        ]
        sums = background.composite(seen, [s - base for s in shift], weights)
        total = sums[0] + np.float32(1e-30)
        b = sums[1] / total
        spread, age = np.maximum(sums[2] / total - b * b, 0), sums[4]
        cells = Cells(wet * total / (total + np.float32(STIFF)), b)
        back = descend(cells, levels, prior, each)
        x, variance, detail = back[0].x, back[0].variance, back[0].detail
        if seen[0].own:
            guide = [np.float32(GUIDED) * level.x for level in back]
            found = descend(Cells(view.weight, view.value - x), levels, replace(prior, guide=guide), each)[0]
            x, variance, detail = x + found.x, found.variance, detail + found.detail
    threshold = parameters.edge_threshold and parameters.edge_threshold * (sheet.kelvin or 1)
    threshold = threshold or _edge_threshold(x, view, sheet)
    own = [
        Own(
            g.view.suspect,
            cloud_contrast(sheet, parameters, g.view.grain),
            abs(g.days),
            0.0,
            enlarge(shifts[id(g)], shape) if id(g) in shifts else None,
        )
        for g in glimpses
        if g.own and g.footprint == 1
    ]
    return Context(
        x,
        variance,
        detail,
        noise[0],
        age,
        water,
        own,
        threshold,
        view.typical_noise,
        parameters.smoothness,
        not seen,
    )


def _edge_threshold(x: Field, view: View, sheet: Sheet) -> float:
    """Several times the mean gradient, and clear of what noise alone would draw."""
    rows = slice(None)
    slopes = gradient(x, view.water)
    w = view.weight + np.float32(0.01) * (view.water > 0)
    mean = float((w * np.sqrt(slopes[0] ** 2 + slopes[1] ** 2)).sum() / (w.sum() + 1e-30)) / 2
    per_pixel = max(_EDGE_OVER_MEAN * mean, _EDGE_OVER_NOISE * view.grain**0.5)
    return per_pixel / float(np.sqrt(sheet.dx * sheet.dy).mean())
