"""The second pass: a block of pixels solved from its observations and the shared context."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.estimators.multiscale.arrays import FOUR, HALF, ONE, TINY, ZERO, Field, Water, kernel
from geoseg.estimators.multiscale.context import Context
from geoseg.estimators.multiscale.edges import edge_links, edges
from geoseg.estimators.multiscale.relaxation import relax
from geoseg.estimators.multiscale.settings import Sheet
from geoseg.estimators.multiscale.summary import Block
from geoseg.estimators.multiscale.transfer import blur, prolong
from geoseg.estimators.multiscale.water import ORPHAN, adopt, coarsen, connect
from geoseg.status import Status

STEPS = 2
HALO = 2 * STEPS + 8
"""The pixels round a block that its answer depends on."""
PLATE = 0.3
_USEFUL = np.float32(
    1e-3
)  # the least precision, beside the usual, of a pixel that says anything of its detail
NOISE_MARGIN, HIDDEN = 1.6, 0.6
"""In units of the noise variance: the local misfit that noise alone may show, and the detail that it may hide."""
NOISE_LEFT = 0.87
"""The share of an observed pixel's variance that is left after relaxation."""
DETAIL, BINDING = 1.3, 2.7
"""A pixel's detail variance per unit of its cell's, and the precision of a pixel whose noise equals it."""

_OBSERVED, _FILLED, _REJECTED, _LAND = (
    int(s) for s in (Status.OBSERVED, Status.FILLED, Status.REJECTED, Status.LAND)
)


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
    status = np.full(shape, _FILLED, np.int8)
    for (values, given, _), own in zip(loaded, context.own, strict=False):
        if own.offset is not None:
            values -= below(own.offset)
        if own.suspect is not None:
            _reject(values, x, np.ascontiguousarray(own.suspect[cells]), np.float32(own.contrast), status)
        usual = noise if own.noise is None else below(own.noise)
        _observe(values, usual if given is None else given, usual, np.float32(own.staleness), J, y)
    constants = np.float32(
        [DETAIL / context.smoothness, BINDING, context.white_share, NOISE_MARGIN, HIDDEN, NOISE_LEFT]
    )
    misfit = np.empty((2, *shape), np.float32)
    _misfit(x, J, y, noise, misfit)
    _absorb(x, variance, detail, noise, J, y, blur(misfit), wet, constants, status)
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


FIELDS = ("estimate", "uncertainty", "edge", "edge_uncertainty", "observation_error")


@kernel
def _reject(
    y: Field, x: Field, suspect: NDArray[np.uint8], contrast: float, status: NDArray[np.int8]
) -> None:
    """Drop the cold pixels of suspect cells, and specks that are colder than all the water two pixels away."""
    rows, columns = y.shape
    for i in range(1, rows - 1):
        low = 0
        for j in range(columns):
            low += y[i, j] < x[i, j] - HALF * contrast
        if not low:
            continue
        for j in range(1, columns - 1):
            if not y[i, j] < x[i, j] - HALF * contrast:
                continue
            warmer = 0
            for row in range(i - 2, i + 3, 2):
                for column in range(j - 2, j + 3, 2):
                    if 0 < row < rows and 0 < column < columns and (row != i or column != j):
                        rise = y[row, column] - y[i, j]
                        warmer += 1 if rise > contrast else -8 if rise <= contrast else 0
            if warmer >= 5 or (suspect[(i + 1) // 2, (j + 1) // 2] and y[i, j] < x[i, j] - 0.8 * contrast):
                status[i, j] = -1
    for i in range(rows):
        for j in range(columns):
            cloud, value, old = status[i, j] < 0, y[i, j], status[i, j]
            y[i, j], status[i, j] = (np.float32(np.nan), np.int8(_REJECTED)) if cloud else (value, old)


@kernel
def _observe(values: Field, given: Field, usual: Field, staleness: float, J: Field, h: Field) -> None:
    """Add a view in information form."""
    for i in range(J.shape[0]):
        for j in range(J.shape[1]):
            value, variance, fallback = values[i, j], given[i, j], usual[i, j]
            precision = ONE / ((variance if variance == variance else fallback) + staleness + TINY)
            J[i, j] += precision if value == value else ZERO
            h[i, j] += precision * value if value == value else ZERO


@kernel
def _misfit(x: Field, J: Field, h: Field, noise: Field, misfit: Field) -> None:
    """Which pixels are observed, and their squared distances from `x` in units of their noise."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            weighed = h[i, j] - J[i, j] * x[i, j]
            seen = J[i, j] * noise[i, j] > _USEFUL
            misfit[0, i, j], misfit[1, i, j] = ONE if seen else ZERO, weighed * weighed / (J[i, j] + TINY)


@kernel
def _absorb(
    x: Field,
    variance: Field,
    detail: Field,
    noise: Field,
    J: Field,
    y: Field,
    misfit: Field,
    wet: Water,
    constants: Field,
    status: NDArray[np.int8],
) -> None:
    """The tree's step down to the pixels. Turns `y` from information into values, and scales `J` for relaxing."""
    share, binding, white = constants[0], constants[1], constants[2]
    margin, hidden, left, most = constants[3], constants[4], constants[5], np.float32(1e3)
    typical = np.empty(x.shape[1], np.float32)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            old = status[i, j]
            status[i, j] = _LAND if wet[i, j] == 0 else _OBSERVED if J[i, j] > 0 else old
        for j in range(x.shape[1]):
            usual, own = noise[i, j], ONE / (J[i, j] + TINY)
            y[i, j] *= own
            typical[j] = own if own * _USEFUL < usual else usual
            noise[i, j] = own if J[i, j] > 0 else usual
        for j in range(x.shape[1]):
            precision, residual = J[i, j] / white, y[i, j] - x[i, j]
            # The cells' detail reaches well beyond a front. Where the pixels differ by no more than their noise
            # there is little, and where they differ by far more there is detail too fine for the cells to show.
            q, grain = share * detail[i, j], white * typical[j]
            signal = grain * (misfit[1, i, j] / (white * misfit[0, i, j] + TINY) - margin)
            shown = (signal if signal > 0 else ZERO) + hidden * grain
            shown, least = shown if shown < q else q, signal - FOUR * grain
            seen = precision * grain > _USEFUL
            q = (shown if shown > least else least) if seen else q
            a = ONE / (ONE + q * precision)
            x[i, j] += (ONE - a) * residual
            variance[i, j] = (
                a * (a * variance[i, j] + q) * (left if seen else ONE) + (ONE - white) * typical[j]
            )
            binds = binding * q * precision
            J[i, j] = binds if binds < most else most


@kernel
def _finish(
    x: Field,
    variance: Field,
    edge: Field,
    doubt: Field,
    noise: Field,
    status: NDArray[np.int8],
    origin: float,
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
def _age(cells: Field, status: NDArray[np.int8], own: float, age: Field) -> None:
    for i in range(age.shape[0] - 2):
        for j in range(cells.shape[1] - 2):
            age[i + 1, 2 * j + 1] = age[i + 1, 2 * j + 2] = cells[i // 2 + 1, j + 1]
        for j in range(age.shape[1]):
            state, days = status[i + 1, j], age[i + 1, j]
            age[i + 1, j] = (
                np.float32(np.nan) if state >= _LAND else own if state == _OBSERVED and own == 0 else days
            )
