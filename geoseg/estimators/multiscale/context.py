"""Between the passes: one output time solved in cells two pixels wide, for every block to start from."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import ONE, TINY, ZERO, Field, Single, Water, kernel
from geoseg.estimators.multiscale.background import Background, background, own_cells
from geoseg.estimators.multiscale.bands import Map
from geoseg.estimators.multiscale.calibration import variance_factor
from geoseg.estimators.multiscale.cascade import descend
from geoseg.estimators.multiscale.composite import ages
from geoseg.estimators.multiscale.edges import learnt_threshold
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.offsets import level
from geoseg.estimators.multiscale.prior import Prior
from geoseg.estimators.multiscale.pyramid import Basin, Cells, basins, every_level, row_levels
from geoseg.estimators.multiscale.settings import Parameters, Sheet
from geoseg.estimators.multiscale.transfer import enlarge
from geoseg.estimators.multiscale.trend import PLANETARY, learnt_trend, zonal_mean
from geoseg.estimators.multiscale.view import View, cloud_contrast

REVERSION = 0.02
"""The precision that draws a time's departure from its background to zero."""
OF_ANOMALY = 3.7
"""The variance of that departure in gaps, per unit of the variance that its own levels give."""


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
    age: Field | None
    water: Water
    own: list[Own]
    edge_threshold: float
    white_noise: float
    white_share: float
    smoothness: float
    empty: bool = False


def solve(
    surface: View, glimpses: list[Glimpse], sheet: Sheet, parameters: Parameters, each: Map = map
) -> Context:
    """Solve one output time on the water of `surface`. Own sharp views come first in `glimpses`."""
    water, seen = surface.water, [glimpse for glimpse in glimpses if not glimpse.view.empty]
    if not seen:
        nothing = np.zeros(water.shape, np.float32)
        own = [Own(None, 0.0) for glimpse in glimpses if glimpse.own and not glimpse.wide]
        return Context(
            nothing, nothing, nothing, nothing, nothing, water, own, 1.0, 0.0, 1.0, 1.0, empty=True
        )

    view = seen[0].view
    rows = np.clip(2 * np.arange(len(water)) - 2, 0, sheet.shape[0] - 1)
    levels = basins(water.copy(), np.clip(sheet.dx / sheet.dy, 0.25, 4)[rows])
    noise = every_level(np.float32(view.white) * view.noise, levels)
    prior = Prior(noise, view.white * view.typical_noise, view.detail, parameters.smoothness)
    if sheet.kelvin and sheet.latitude is not None and np.ptp(sheet.latitude) >= PLANETARY:
        trend = learnt_trend(view, np.float32(sheet.kelvin) * zonal_mean(sheet.latitude[rows]))
        prior = replace(prior, trend=[column[:, None] for column in row_levels(trend, len(levels))])
    back, age, shifts = None, None, [np.zeros((1, 1), np.float32)]
    if len(seen) > 1 or seen[0].days or seen[0].wide or not seen[0].own:
        age, levelling = ages(seen, water.shape), level(seen, parameters.memory)
        shifts = levelling.shifts
        if not all(glimpse.own for glimpse in seen):
            back = background(seen, levelling, age, levels, prior, parameters.memory, sheet.pixel_km, each)
    levelled = {id(g): shift for g, shift in zip(seen, shifts, strict=True) if g.own}
    cells = own_cells([g for g in seen if g.own], list(levelled.values()), levels[0]) if levelled else None
    x, variance, detail = _estimate(cells, back, levels, prior, each)
    if sheet.margin:
        for field in (x, variance, detail):
            _close_the_globe(field, sheet.margin // 2)

    if parameters.edge_threshold:
        threshold = parameters.edge_threshold * (sheet.kelvin or 1)
    else:
        threshold = learnt_threshold(x, view) / float(np.sqrt(sheet.dx * sheet.dy).mean())
    own = [
        _own(glimpse, levelled.get(id(glimpse)), glimpse.view is view, sheet, parameters)
        for glimpse in glimpses
        if glimpse.own and not glimpse.wide
    ]
    learnt = threshold, prior.typical_noise, view.white
    return Context(
        x, variance, detail, enlarge(view.noise, water.shape), age, water, own, *learnt, parameters.smoothness
    )


def _estimate(
    cells: Cells | None, back: Background | None, levels: list[Basin], prior: Prior, each: Map
) -> tuple[Field, Field, Field]:
    """The finest cells' mean, variance and detail variance, from a time's own cells and its background."""
    under = back.solution.finest if back else None
    if back and under:
        if cells is None:
            return under.x, back.variance, under.detail
        cells, guide = cells.less(under.x), back.solution.means
        prior = replace(prior, trend=None, guide=guide, reversion=REVERSION)
    assert cells

    def blend(variance: Field, part: tuple[slice, slice]) -> Field:
        """Near this time's own observations they bound the error, and far from them the background does."""
        if back is None:
            return variance
        variance, most = np.float32(OF_ANOMALY) * variance, back.variance[part]
        return variance * most / (variance + most + TINY)

    found = descend(cells, levels, prior, each, shifted=back is None).finest
    factor = np.float32(variance_factor(cells, levels, prior, blend))
    variance = blend(found.variance, np.s_[:, :])
    _rescale(variance, cells.weight, np.float32(1 / OF_ANOMALY if back else 1), factor)
    if under:
        # Where this time is seen, its own detail is all that is left to resolve.
        _rescale(under.detail, cells.weight, ZERO, ONE)
        return found.x + under.x, variance, found.detail + under.detail
    return found.x, variance, found.detail


@kernel
def _rescale(variance: Field, weight: Field, where_seen: Single, in_gaps: Single) -> None:
    for i in range(variance.shape[0]):
        for j in range(variance.shape[1]):
            variance[i, j] *= in_gaps + (where_seen - in_gaps) * weight[i, j]


def _own(glimpse: Glimpse, shift: Field | None, first: bool, sheet: Sheet, parameters: Parameters) -> Own:
    view, shape = glimpse.view, glimpse.view.water.shape
    offset = enlarge(shift, shape) if shift is not None and shift.any() else None
    noise = None if first else enlarge(view.noise, shape)
    contrast = cloud_contrast(sheet, parameters, view.grain)
    return Own(view.suspect, contrast, abs(glimpse.days), glimpse.staleness, offset, noise)


def _close_the_globe(field: Field, margin: int) -> None:
    """Fade between the two solutions of the cells round the wrap, and give both ends the same blend."""
    west, east = field[:, 1 : 1 + 2 * margin], field[:, -1 - 2 * margin : -1]
    share = np.clip(np.linspace(-0.5, 1.5, 2 * margin, dtype=np.float32), 0, 1)
    west[...] = east[...] = east + share * (west - east)
