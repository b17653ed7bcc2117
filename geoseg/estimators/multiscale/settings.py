"""What the estimator is told, besides the observations."""

from dataclasses import dataclass, fields

import numpy as np

from geoseg.errors import GeosegError
from geoseg.estimators.multiscale.arrays import Field


@dataclass(frozen=True)
class Parameters:
    """The default method's parameters. Temperatures are in kelvin; other fields are in their own units.

    Attributes
    ----------
    edge_threshold : float, optional
        The gradient, per kilometre, at which the edge function is one half: the paper's √(b/λ). By default it
        is learnt from each map.
    smoothness : float
        How many times the learnt weight of the prior to use against the observations: the paper's λ.
    cloud_contrast : float
        The least drop, in kelvin, at the rim of a cold patch that is taken for cloud. Infinity keeps all.
    cloud_radius : float
        The radius, in kilometres, of the largest patch that is taken for cloud.
    memory : float
        The age, in days, beyond which the weight of another view falls steeply.
    """

    edge_threshold: float | None = None
    smoothness: float = 1.0
    cloud_contrast: float = 1.3
    cloud_radius: float = 25.0
    memory: float = 0.75

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
            if not (number and value > 0 and (np.isfinite(value) or field.name == "cloud_contrast")):
                raise GeosegError(f"{field.name} is {value!r}. Give a number above zero.")


@dataclass(frozen=True)
class Sheet:
    """The grid and the units of a map, with rows and columns in rising order.

    Attributes
    ----------
    dy, dx : ndarray
        The height and width of the pixels in each row, in kilometres, or ones.
    pixel_km : float
        The size of a typical pixel, for the priors that are stated in kilometres.
    kelvin : float
        One kelvin in the field's units, or 0 if the field is no sea temperature.
    origin : float
        A typical value. The kernels work with differences from it, which float32 holds more exactly.
    periodic : bool
        Whether the last column is the neighbour of the first.
    latitude : ndarray, optional
        Each row's latitude, on a grid of longitudes and latitudes.
    """

    shape: tuple[int, int]
    dy: Field
    dx: Field
    pixel_km: float
    kelvin: float = 0.0
    origin: float = 0.0
    periodic: bool = False
    latitude: Field | None = None

    @property
    def margin(self) -> int:
        """The pixels of a global grid that are solved again beyond each side, so that the two sides agree."""
        columns = self.shape[1]
        return (
            min(max(columns // 128 * 8, 32), columns // 16 * 8) if self.periodic and columns % 2 == 0 else 0
        )
