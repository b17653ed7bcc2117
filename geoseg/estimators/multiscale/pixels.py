"""The second pass: a block of pixels solved from its observations and the shared context."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.absorption import absorb, observe
from geoseg.estimators.multiscale.arrays import ZERO, Field, Single, kernel
from geoseg.estimators.multiscale.context import Context
from geoseg.estimators.multiscale.edges import edge_links, edges
from geoseg.estimators.multiscale.relaxation import relax
from geoseg.estimators.multiscale.settings import Sheet
from geoseg.estimators.multiscale.specks import reject
from geoseg.estimators.multiscale.summary import Block
from geoseg.estimators.multiscale.transfer import prolong
from geoseg.estimators.multiscale.water import ORPHAN, adopt, coarsen, connect
from geoseg.status import Status

STEPS = 2
HALO = 2 * STEPS + 8
"""The pixels round a block that its answer depends on."""
PLATE = 0.3
"""The weight of curvature beside slope."""
FIELDS = ("estimate", "uncertainty", "edge", "edge_uncertainty", "observation_error")
_OBSERVED, _LAND = int(Status.OBSERVED), int(Status.LAND)


@dataclass(frozen=True)
class Window:
    """Where a block lies in its scene, and the part of it that is wanted. It starts on even pixels."""

    row: int
    column: int
    core: tuple[slice, slice]


def refine(
    surface: Block,
    blocks: list[Block],
    context: Context,
    sheet: Sheet,
    window: Window,
    out: dict[str, NDArray],
) -> None:
    """Write the result for the core of a block into `out`.

    `blocks` holds the pixels of each of the context's own views, and `surface` says where land and ice are.
    """
    loaded = [block.load(sheet.origin) for block in blocks]
    wet = (loaded[0] if blocks and blocks[0] is surface else surface.load(sheet.origin))[2]
    shape, core = wet.shape, tuple(slice(part.start + 1, part.stop + 1) for part in window.core)
    top, left = window.row // 2, (window.column + sheet.margin) // 2
    cells = np.s_[top : top + (shape[0] + 3) // 2, left : left + (shape[1] + 3) // 2]
    coarse = np.ascontiguousarray(context.water[cells])

    def below(field: Field) -> Field:
        return prolong(np.ascontiguousarray(field[cells]), coarse, shape)

    water = connect(wet)
    x, variance, detail, noise = (
        below(f) for f in (context.x, context.variance, context.detail, context.noise)
    )
    if not wet[1:-1, 1:-1].all():
        coarsen(water)
        adopt(x, variance, 0.0, wet & (water < ORPHAN), water)

    J, y = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    status = np.full(shape, Status.FILLED, np.int8)
    for (values, given, _), own in zip(loaded, context.own, strict=False):
        if own.offset is not None:
            values -= below(own.offset)
        if own.suspect is not None:
            reject(values, x, np.ascontiguousarray(own.suspect[cells]), np.float32(own.contrast), status)
        usual = noise if own.noise is None else below(own.noise)
        observe(values, usual if given is None else given, usual, np.float32(own.staleness), J, y)
    absorb((x, variance, detail, noise), J, y, wet, context.smoothness, context.white_share, status)
    if "observation" in out and len(blocks) == 1:
        out["observation"][...] = blocks[0].values[window.core]
    elif "observation" in out:
        out["observation"][...] = np.where(
            status[core] == _OBSERVED, y[core] + np.float32(sheet.origin), np.nan
        )

    rows = np.clip(np.arange(shape[0]) + window.row - 1, 0, sheet.shape[0] - 1)
    steps = np.stack([sheet.dx[rows], sheet.dy[rows]]) * np.float32(context.edge_threshold)
    relax(x, J, y, edge_links(x, water, steps), 1.0, PLATE, STEPS)
    edge, doubt = edges(x, variance, detail, water, steps)

    if context.empty:
        status[status != _LAND] = Status.NO_DATA
    out["status"][...] = status[core]
    if surface.ice is not None:
        out["status"][surface.ice[window.core] & surface.sea[window.core]] = Status.ICE
    _finish(x, variance, edge, doubt, noise, status, np.float32(sheet.origin))
    for name, field in zip(FIELDS, (x, variance, edge, doubt, noise), strict=True):
        out[name][...] = field[core]
    if "observation_age" in out:
        age = np.full(coarse.shape, np.nan, np.float32) if context.age is None else context.age[cells].copy()
        _age(age, status, np.float32(context.own[0].age if context.own else 0), x)
        out["observation_age"][...] = x[core]


@kernel
def _finish(
    x: Field,
    variance: Field,
    edge: Field,
    doubt: Field,
    noise: Field,
    status: NDArray[np.int8],
    origin: Single,
) -> None:
    mask = np.empty(x.shape[1], np.float32)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            mask[j] = np.float32(np.nan) if status[i, j] >= _LAND else ZERO
        for j in range(x.shape[1]):
            x[i, j] += origin + mask[j]
            edge[i, j] += mask[j]
        for deviation in (variance, doubt, noise):
            for j in range(x.shape[1]):
                deviation[i, j] = np.sqrt(deviation[i, j]) + mask[j]


@kernel
def _age(cells: Field, status: NDArray[np.int8], own: Single, age: Field) -> None:
    for i in range(age.shape[0] - 2):
        for j in range(cells.shape[1] - 2):
            age[i + 1, 2 * j + 1] = age[i + 1, 2 * j + 2] = cells[i // 2 + 1, j + 1]
        for j in range(age.shape[1]):
            state, days = status[i + 1, j], age[i + 1, j]
            age[i + 1, j] = (
                np.float32(np.nan) if state >= _LAND else own if state == _OBSERVED and own == 0 else days
            )
