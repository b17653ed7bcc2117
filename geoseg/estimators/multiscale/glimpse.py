"""A view as one output time uses it."""

from dataclasses import dataclass

from geoseg.estimators.multiscale.view import View

FADE, FAINTEST = 3.0, 2e-5
"""A view's weight falls as its age to the power -2·FADE, but never below FAINTEST."""


@dataclass(frozen=True)
class Glimpse:
    """A view, and its place beside an output.

    Attributes
    ----------
    days : float
        How much later than the output it was taken.
    own : bool
        Whether it counts as an observation of this time, and not only towards the background.
    primary : bool
        Whether it comes from the sensor that the others are levelled to.
    footprint : float
        The width that one of its observations averages over, in units of the sharpest sensor's.
    """

    view: View
    days: float = 0.0
    own: bool = True
    primary: bool = True
    footprint: float = 1.0

    @property
    def wide(self) -> bool:
        """Whether it is too coarse to speak of single pixels."""
        return self.footprint > 1

    @property
    def staleness(self) -> float:
        """The variance by which the sea is expected to have changed since."""
        return self.view.drift * abs(self.days)

    def recency(self, memory: float, sharpness: float = 1.0) -> float:
        """Its weight for its age."""
        return float((1 + (self.days / memory) ** 2) ** -(FADE * sharpness) + FAINTEST)
