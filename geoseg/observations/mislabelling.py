"""Values that contradict their labels, and would otherwise be screened away in silence."""

import numpy as np
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.observations.units import SCALES, sea_range


def check_units(values: NDArray, stated: str, what: str) -> None:
    """Refuse temperatures that are mostly a sea's in some unit other than the stated one."""
    values = values[values != 0]  # land, in many kelvin files
    for units in SCALES:
        low, high = sea_range(units)
        fitting = values[(values >= low) & (values <= high)]
        # One value repeated may be an undeclared fill, such as 99 or -1.
        telling = 2 * fitting.size > values.size and (np.ptp(fitting) or units == "K" or 1 < fitting[0] < 40)
        if units != stated and telling:
            raise GeosegError(
                f"{what} is labelled {stated}, but its values are near {np.median(fitting):.0f}, "
                f"as if in {'kelvin' if units == 'K' else units}. Correct its units attribute."
            )


def check_mask(land: NDArray, values: NDArray, seen: NDArray, name: str, label: str) -> None:
    """Refuse a plain mask whose land is well observed while its sea is not observed at all."""
    if (seen & ~land).any():
        return
    dry = land.mean()
    # A block may truly be all land, and hold one value there, or any if the mask's name leaves no doubt.
    doubtful = dry < 0.98 or (name == "mask" and seen.any() and np.ptp(values[seen]) > 0)
    if dry > 0.02 and doubtful and seen.mean() > dry / 4:
        raise GeosegError(
            f"{name!r} in {label} puts every observation on land, so it seems to be inverted. "
            "Give it flag_values and flag_meanings, or pass your own sea mask."
        )
