"""What the views near a time say of it together, and what its own views add."""

from dataclasses import dataclass, replace

import numpy as np

from geoseg.estimators.multiscale import motion, offsets
from geoseg.estimators.multiscale.arrays import ONE, Field
from geoseg.estimators.multiscale.bands import Map
from geoseg.estimators.multiscale.cascade import descend
from geoseg.estimators.multiscale.composite import Composite, composite
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.level import Level, Prior
from geoseg.estimators.multiscale.pyramid import Basin, Cells, coarsened
from geoseg.estimators.multiscale.transfer import blur, enlarge, restrict

OWN = 0.02
"""The weight of a time's own view in its background, which it is to shape only where no other view can."""
SOFTNESS = 20.0
"""The total weight of views at which a cell of the background counts half as much as an observed one, at 2 km."""
DISAGREEMENT = 6.0
"""The noise variance that is assumed for each unit of variance between the views."""
COARSE_WEIGHT = 0.2
"""The weight of a coarse sensor's cell beside one that a sharp sensor of the same noise has wholly seen."""
OF_SOLUTION, OF_SPREAD, OF_DRIFT, OF_OFFSETS = 1.0, 1.0, 0.5, 1.0
"""The background's error variance, per unit of its own variance, the views' spread, drift and offsets."""


@dataclass(frozen=True)
class Background:
    """The solution at every level, its variance as a guess at this time, and each view's offset from that."""

    levels: list[Level]
    variance: Field
    offsets: list[Field]


def level_views(glimpses: list[Glimpse], memory: float) -> tuple[list[Field], Field, Field]:
    """The views' offsets from the primary sensor's mean, in patches, and the gradient that they share."""
    slopes, steepness = motion.mean_slopes(glimpses, memory)
    shifts = offsets.offsets(glimpses, steepness, memory)
    middle = offsets.reference(glimpses, shifts, memory)
    return [shift - middle for shift in shifts], slopes, steepness


def background(
    glimpses: list[Glimpse],
    age: Field,
    levels: list[Basin],
    prior: Prior,
    memory: float,
    pixel_km: float,
    each: Map,
) -> Background:
    """Fill the mean of all the views, smoothing it along its fronts as far as they disagree."""
    shifts, slopes, steepness = level_views(glimpses, memory)
    shape = levels[0].water.shape
    land = levels[min(2, len(levels) - 1)].shore
    flow = 4 * motion.velocity(glimpses, shifts, slopes, steepness, land, memory)
    weights = [g.recency(memory) * (OWN if g.own else 1) for g in glimpses]
    parts = [(g, g.view.feathered, w, shift) for g, w, shift in zip(glimpses, weights, shifts, strict=True)]
    means = _by_level(parts, enlarge(flow, shape))
    mean = means[0]

    seen = np.minimum(mean.weight * np.float32(1e3), ONE)
    pair, spreads = np.stack([seen, seen * mean.spread]), []
    for basin in levels:
        weight, total = blur(pair)
        spreads.append(total / (weight + np.float32(1e-3)))
        pair = np.stack([restrict(part, basin.water) for part in pair])
    # Small features are the first to change, so the larger the cells, the longer old views hold in them.
    fickle = min(2 / pixel_km, 2.0)
    prior = replace(prior, disagreement=[np.float32(DISAGREEMENT * fickle) * spread for spread in spreads])
    softened = {
        k: replace(m, weight=m.weight / (m.weight + np.float32(SOFTNESS * fickle**2)))
        for k, m in means.items()
    }
    found = descend(_cells(softened, np.float32(0), levels), levels, prior, each)

    oldest = max(abs(g.days) for g in glimpses)
    total = sum(weights)
    wander = sum(np.float32(w / total) * s * s for w, s in zip(weights, shifts, strict=True))
    drift = np.float32(OF_DRIFT * glimpses[0].view.drift) * np.sqrt(np.fmin(age, np.float32(oldest)))
    variance = np.float32(OF_SOLUTION) * found[0].variance + np.float32(OF_SPREAD) * spreads[0] + drift
    return Background(found, variance + enlarge(np.float32(OF_OFFSETS) * wander, shape), shifts)


def own_cells(
    own: list[Glimpse], shifts: list[Field], under: Field | np.float32, levels: list[Basin]
) -> Cells:
    """A time's own views, combined by their precisions, less the field `under` them."""
    if len(own) == 1 and not own[0].level and not shifts[0].any():
        return Cells(own[0].view.weight, own[0].view.value - under)
    noises = [g.view.typical_noise + g.staleness for g in own]
    least = min((n for g, n in zip(own, noises, strict=True) if not g.level), default=min(noises))
    parts = []
    for glimpse, noise, shift in zip(own, noises, shifts, strict=True):
        # Averaged over a footprint, a sharp sensor's noise is less than the detail that it misses.
        weight = COARSE_WEIGHT / (1 + noise / glimpse.view.drift) if glimpse.level else least / noise
        parts.append((glimpse, glimpse.view.weight, weight, shift))
    means = {k: replace(m, weight=np.minimum(m.weight, ONE)) for k, m in _by_level(parts, None).items()}
    return _cells(means, under, levels)


def _by_level(parts: list[tuple[Glimpse, Field, float, Field]], flow: Field | None) -> dict[int, Composite]:
    """A composite for each level that views speak of, and always one for the finest."""
    nothing = np.zeros_like(parts[0][1])
    means = {0: Composite(nothing, nothing, nothing)}
    for level in {part[0].level for part in parts}:
        means[level] = composite([part for part in parts if part[0].level == level], flow)
    return means


def _cells(means: dict[int, Composite], under: Field | np.float32, levels: list[Basin]) -> Cells:
    wet = levels[0].water > 0
    cells = {level: Cells(mean.weight * wet, mean.value - under) for level, mean in means.items()}
    top = len(levels) - 1
    coarse = {min(k, top): coarsened(each, levels[: min(k, top)]) for k, each in cells.items() if k}
    return replace(cells[0], coarse=coarse)
