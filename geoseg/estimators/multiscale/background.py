"""What the views near a time say of it together, and what its own views add."""

from dataclasses import dataclass, replace

import numpy as np

from geoseg.estimators.multiscale import motion
from geoseg.estimators.multiscale.arrays import ONE, Field
from geoseg.estimators.multiscale.bands import Map
from geoseg.estimators.multiscale.cascade import Solution, descend
from geoseg.estimators.multiscale.composite import Composite, Part, composite
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.offsets import Levelling
from geoseg.estimators.multiscale.prior import Prior
from geoseg.estimators.multiscale.pyramid import Basin, Cells
from geoseg.estimators.multiscale.steering import gradient
from geoseg.estimators.multiscale.transfer import blur, enlarge, restrict

OWN = 0.08
"""The weight of a time's own view in its background, which it is to shape only where no other view can."""
SOFTNESS = 55.0
"""The total weight of views at which a background cell counts half as much as an observed one, at 2 km."""
DISAGREEMENT = 9.0
"""The noise variance that is assumed for each unit of variance between the views."""
FOOTPRINT_PRECISION = 10.0
"""The precision of one wide footprint, against the prior's links of strength one."""
OF_SOLUTION, OF_SPREAD, OF_DRIFT, OF_OFFSETS, OF_FRONTS = 18.0, 0.18, 0.9, 0.28, 8.0
"""The background's error variance per unit of its own, the views' spread, drift, offsets and slope²."""


@dataclass(frozen=True)
class Background:
    """The solution at every level, and its variance as a guess at this time."""

    solution: Solution
    variance: Field


def background(
    glimpses: list[Glimpse],
    levelling: Levelling,
    age: Field,
    levels: list[Basin],
    prior: Prior,
    memory: float,
    pixel_km: float,
    each: Map,
) -> Background:
    """Fill the mean of all the views, smoothing it along its fronts as far as they disagree."""
    shape, land, shifts = (
        levels[0].water.shape,
        levels[2].shore if len(levels) > 2 else np.ones((3, 3), np.float32),
        levelling.shifts,
    )
    flow = 4 * motion.velocity(glimpses, shifts, levelling.slopes, levelling.steepness, land, memory)
    weights = [g.recency(memory) * (OWN if g.own and not g.wide else 1) for g in glimpses]
    parts = [(g, g.view.feathered, w, shift) for g, w, shift in zip(glimpses, weights, shifts, strict=True)]
    mean, wide = _sharp_and_wide(parts, enlarge(flow, shape), levels[0])

    seen = np.minimum(mean.weight * np.float32(1e3), ONE)
    pair, spreads = np.stack([seen, seen * mean.spread]), []
    for basin in levels:
        weight, total = blur(pair)
        spreads.append(total / (weight + np.float32(1e-3)))
        pair = np.stack([restrict(part, basin.water) for part in pair])
    # Small features are the first to change, so the larger the cells, the longer old views hold in them.
    fickle = min(2 / pixel_km, 2.0)
    prior = replace(prior, disagreement=[np.float32(DISAGREEMENT * fickle) * spread for spread in spreads])
    cells = Cells(mean.weight / (mean.weight + np.float32(SOFTNESS * fickle**2)), mean.value, wide=wide)
    found = descend(cells, levels, prior, each)

    shares = np.array(weights, np.float32)[:, None, None] / np.float32(sum(weights))
    wander = (shares * np.square(shifts)).sum(0) - np.square((shares * shifts).sum(0))
    oldest = np.float32(max(abs(g.days) for g in glimpses))
    variance = np.float32(OF_DRIFT * glimpses[0].view.drift) * np.sqrt(np.fmin(age, oldest))
    variance += (
        np.float32(max(OF_SOLUTION * fickle, 1)) * found.finest.variance + np.float32(OF_SPREAD) * spreads[0]
    )
    slopes = gradient(found.finest.x, levels[0].water)
    variance += np.float32(OF_FRONTS * fickle) * blur(slopes[0] ** 2 + slopes[1] ** 2)
    return Background(found, variance + enlarge(np.float32(OF_OFFSETS) * abs(wander), shape))


def own_cells(own: list[Glimpse], shifts: list[Field], basin: Basin) -> Cells:
    """A time's own views, combined by their precisions."""
    if len(own) == 1 and not own[0].wide and not shifts[0].any():
        return Cells(own[0].view.weight, own[0].view.value)
    noises = [g.view.typical_noise + g.staleness for g in own]
    least = min((n for g, n in zip(own, noises, strict=True) if not g.wide), default=0.0)
    weights = [1.0 if g.wide else least / noise for g, noise in zip(own, noises, strict=True)]
    parts = [(g, g.view.weight, w, shift) for g, w, shift in zip(own, weights, shifts, strict=True)]
    mean, wide = _sharp_and_wide(parts, None, basin)
    return Cells(np.minimum(mean.weight, ONE), mean.value, wide=wide)


def _sharp_and_wide(parts: list[Part], flow: Field | None, basin: Basin) -> tuple[Composite, Cells | None]:
    """The mean of the sharp views, and that of the wide ones with its precision."""
    wet, wide = basin.water > 0, []
    for glimpse, cells, weight, shift in parts:
        if glimpse.wide:
            doubt = 1 + (glimpse.view.typical_noise + glimpse.staleness) / glimpse.view.drift
            wide.append(
                (glimpse, cells, weight * FOOTPRINT_PRECISION * (2 / glimpse.footprint) ** 2 / doubt, shift)
            )
    sharp = composite([part for part in parts if not part[0].wide], wet, flow)
    if not wide:
        return sharp, None
    mean = composite(wide, wet, flow)
    return sharp, Cells(mean.weight, mean.value)
