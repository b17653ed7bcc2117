"""The paper's parameters, its two tables of them, and values learnt from the data where none is given."""

from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoseg.compiling import compiled
from geoseg.errors import GeosegError

Floats = NDArray[np.float64]

# λ times the square of the typical step between neighbours, by the number of axes.
_RELATIVE_SMOOTHNESS = {1: 3.0, 2: 10.0}


@dataclass(frozen=True)
class Parameters:
    """Settings of the published methods, in pixels and in multiples of `unit`.

    Attributes
    ----------
    smoothness : float, optional
        λ, in 1/units². Learnt from the typical step between neighbours if not given.
    edge_cost : float
        b. A step of ``sqrt(edge_cost / smoothness)`` between neighbours counts as half an edge.
    edge_smoothness : float
        c, which spreads the edge function.
    noise_variance : float, optional
        r, in units². Learnt from second differences if not given.
    prior_variance : float
        P₀ or P_root: the variance of the first sample or of the root, about the data's mean.
    clip : float
        ε. Edges are kept within [0, 1 - ε].
    tolerance : float
        Δ, as a fraction: stop when the functional changes by less. Zero runs every iteration.
    iterations : int
        I, the most iterations.
    initial_edge : float
        s⁰, the starting guess.
    field_detail, edge_detail : float, optional
        The quadtree's Bᶠ, in units, and Bˢ. By default 1/√λ and 1/√c.
    overlap : int or tuple of int
        The quadtree's O: pixels of overlap at each scale from the root down, or how many scales to add
        to a plain tree and fill with overlap.
    edge_scaling : {"mean", "sum"}
        Equation 32. Either the mean of 1/(1-s)² along the line to the parent scales the detail's
        variance, or, as printed, the sum scales its deviation.
    unit : float or None
        The unit of λ, r, P₀ and Bᶠ, in the data's units. None, for images on an arbitrary grey scale, takes
        twice the typical step between neighbours.

    Notes
    -----
    The presets are the columns of the paper's Tables I and II: print ``PRESETS`` of this module to see them.
    Where the paper gives no legible value, the default stands. On temperatures, a preset's `unit` is one
    kelvin. That of ``mri`` was chosen by eye on one BrainWeb slice. An ``observation_error`` replaces r
    unless `noise_variance` is set. Each extra scale of `overlap` quadruples the work.

    An edge lies between its pixel and the next towards higher coordinates. The paper's rule that 0 °C or less
    is cloud is not applied. The quadtree cuts a map with a side above 352 pixels into tiles, and blends them
    over 48 pixels, where its variance is an upper bound.

    Examples
    --------
    >>> PRESETS["step"].smoothness
    25000
    """

    smoothness: float | None = None
    edge_cost: float = 10.0
    edge_smoothness: float = 1.0
    noise_variance: float | None = None
    prior_variance: float = np.inf
    clip: float = 0.01
    tolerance: float = 1e-3
    iterations: int = 100
    initial_edge: float = 0.0
    field_detail: float | None = None
    edge_detail: float | None = None
    overlap: int | tuple[int, ...] = 2
    edge_scaling: str = "mean"
    unit: float | None = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.overlap, list):
            object.__setattr__(self, "overlap", tuple(self.overlap))
        for field in fields(self):
            value = getattr(self, field.name)
            kind, allowed, remedy = _RULES.get(field.name, _POSITIVE)
            if not (value is field.default or (isinstance(value, kind) and allowed(value))):
                raise GeosegError(f"{field.name}={value!r} is impossible. Give {remedy}.")


def _is_overlap(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(size, Integral) and int(size) >= 0 for size in value)
    return 0 <= value <= 3


_POSITIVE = (Real, lambda value: 0 < value < np.inf, "a number above zero")
_FRACTION = (Real, lambda value: 0 <= value < 1, "a number from 0 to below 1")
_RULES: dict[str, tuple[Any, Any, str]] = {
    "prior_variance": (Real, lambda value: value > 0, "a number above zero"),
    "clip": (Real, lambda value: 1e-6 <= value < 1, "a number from 1e-6 to below 1"),
    "unit": ((Real, type(None)), lambda value: value is None or 0 < value < np.inf, "a number above zero"),
    "tolerance": _FRACTION,
    "initial_edge": _FRACTION,
    "iterations": (Integral, lambda value: value > 0, "a whole number above zero"),
    "overlap": ((Integral, tuple), _is_overlap, "0 to 3 extra scales, or a list of overlaps in pixels"),
    "edge_scaling": (str, lambda value: value in ("mean", "sum"), "'mean' or 'sum'"),
}

_TABLE_I = Parameters(prior_variance=100, clip=1e-4)
_TABLE_II = Parameters(noise_variance=1, prior_variance=1e6, tolerance=0, iterations=2, edge_scaling="sum")
PRESETS = {
    "signal": replace(_TABLE_I, smoothness=1, edge_smoothness=100, noise_variance=1, tolerance=0.01),
    "step": replace(_TABLE_I, smoothness=25000, edge_cost=25, noise_variance=0.04, tolerance=1e-4),
    "mri": replace(_TABLE_II, smoothness=50, field_detail=0.75, edge_detail=0.87, unit=None),
    "avhrr": replace(_TABLE_II, smoothness=500, field_detail=1 / 50, edge_detail=1 / 50),
}
_DEFAULTS = {
    "chain": Parameters(),
    "exact": Parameters(tolerance=0.01),
    "quadtree": Parameters(edge_cost=3, tolerance=0, iterations=3),
}


def choose(method: str, preset: str | None, changes: dict[str, Any]) -> Parameters:
    """A preset or a method's defaults, with `changes`."""
    if preset not in (None, *PRESETS):
        raise GeosegError(f"there is no preset {preset!r}. Choose one of {', '.join(PRESETS)}.")
    return replace(PRESETS[preset] if preset else _DEFAULTS[method], **changes)


@compiled()
def difference_sums(values: Floats) -> Floats:
    """For each image of a batch, the sum and count of absolute first, then second, differences.

    Differences skip over gaps. The sums of tiles add up to those of a scene.
    """
    sums = np.zeros((len(values), 4))
    for k, image in enumerate(values):
        first = firsts = second = seconds = 0.0
        for across in range(2):
            lines = image.T if across else image
            for i in range(lines.shape[0] if lines.shape[1] > 1 else 0):
                last = step = np.nan
                for value in lines[i]:
                    if np.isfinite(value):
                        bend, step, last = value - last - step, value - last, value
                        if np.isfinite(step):
                            first, firsts = first + abs(step), firsts + 1
                        if np.isfinite(bend):
                            second, seconds = second + abs(bend), seconds + 1
        sums[k, 0], sums[k, 1], sums[k, 2], sums[k, 3] = first, firsts, second, seconds
    return sums


def learn(parameters: Parameters, sums: Floats, axes: int) -> tuple[Floats, ...]:
    """The unit, λ and r for each image: as given, or from its `difference_sums`."""
    first, firsts, second, seconds = np.moveaxis(sums, -1, 0)
    # White noise of unit deviation has a mean absolute step of sqrt(4/π), and a mean bend of sqrt(12/π).
    step = first / np.maximum(firsts, 1) / np.sqrt(4 / np.pi)
    step = np.where(step > 0, step, 1.0)  # a constant or a lone sample has no scale of its own
    noise = np.where(seconds > 0, second / np.maximum(seconds, 1) / np.sqrt(12 / np.pi), step)
    unit = parameters.unit or 2 * step
    smoothness = parameters.smoothness or _RELATIVE_SMOOTHNESS[axes] * (unit / step) ** 2
    variance = parameters.noise_variance or (np.maximum(noise, 0.01 * step) / unit) ** 2
    return tuple(np.broadcast_to(value, step.shape) for value in (unit, smoothness, variance))
