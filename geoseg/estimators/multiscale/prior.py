"""The prior of one way down the pyramid."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from geoseg.estimators.multiscale.arrays import Field


@dataclass(frozen=True)
class Prior:
    """What is assumed of a field before it is seen.

    Attributes
    ----------
    noise : list of ndarray
        The variance of a pixel's noise at each level but the finest, about `typical_noise`.
    detail : float
        The expected variance that the finest level adds to its parent.
    guide : list of ndarray, optional
        At each level, a field whose fronts this one follows.
    reversion : float
        The precision with which the field is drawn to zero.
    disagreement : list of ndarray, optional
        A variance that loosens the observations' hold as noise does, but is counted apart in the errors.
    trend : list of ndarray, optional
        At each level, a column that the field is expected to follow but for a constant.
    """

    noise: list[Field]
    typical_noise: float
    detail: float
    smoothness: float
    guide: list[Field] | None = None
    reversion: float = 0.0
    disagreement: list[Field] | None = None
    trend: list[Field] | None = None

    def mapped(self, change: Callable[[list[Field]], list[Field]]) -> "Prior":
        """The same prior with every list of maps cut or moved."""
        maps = {name: change(value) for name, value in vars(self).items() if isinstance(value, list)}
        return replace(self, **maps)  # type: ignore[arg-type]
