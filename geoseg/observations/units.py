"""Temperature units as producers spell them, and the one conversion between them."""

import re
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError

# kelvin = slope * value + intercept
SCALES = {"K": (1.0, 0.0), "degree_Celsius": (1.0, 273.15), "degree_Fahrenheit": (5 / 9, 459.67 * 5 / 9)}
_SEA_KELVIN = (270.15, 318.15)

_SPELLINGS = {
    "K": re.compile(r"(deg(ree)?s?|°)?(k|kelvins?)"),
    "degree_Celsius": re.compile(r"(deg(ree)?s?|°|º)?(c|cel[sc]ius|centigrade|℃)"),
    "degree_Fahrenheit": re.compile(r"(deg(ree)?s?|°|º)?(f|fahrenheit|℉)"),
}


def temperature_units(units: Any) -> str | None:
    """The CF spelling of a temperature unit, or None for any other unit."""
    text = re.sub(r"[\s_.-]", "", str(units).lower())
    return next((name for name, pattern in _SPELLINGS.items() if pattern.fullmatch(text)), None)


def guessed_units(values: NDArray, named: bool) -> str | None:
    """The units of unlabelled values. Celsius is told only for a field that is `named` as SST."""
    values = values[np.isfinite(values) & (values != 0)]
    for units in list(SCALES)[: 2 if named else 1]:
        low, high = sea_range(units)
        if np.count_nonzero((values >= low) & (values <= high)) > values.size * (0.5 if named else 0.99):
            return units
    return None


def sea_range(units: str) -> tuple[float, float]:
    """The coldest and the warmest that the sea's surface can be."""
    slope, intercept = conversion("K", units)
    return slope * _SEA_KELVIN[0] + intercept, slope * _SEA_KELVIN[1] + intercept


def is_temperature(field: xr.DataArray) -> bool:
    """Whether a field's units are kelvin, Celsius or Fahrenheit, however they are spelt."""
    return temperature_units(field.attrs.get("units")) is not None


def kelvin_per_unit(field: xr.DataArray) -> float:
    """The size of one of a field's units in kelvin: 5/9 for Fahrenheit, and otherwise 1."""
    return SCALES[temperature_units(field.attrs.get("units")) or "K"][0]


def conversion(source: Any, target: Any) -> tuple[float, float]:
    """The slope and intercept that take a value from one unit to another."""
    if str(source) == str(target):
        return 1.0, 0.0
    old, new = temperature_units(source), temperature_units(target)
    if not (old and new):
        raise GeosegError(f"cannot convert {source!r} to {target!r}. Give both the same units.")
    return SCALES[old][0] / SCALES[new][0], (SCALES[old][1] - SCALES[new][1]) / SCALES[new][0]


def convert(field: xr.DataArray, units: str, difference: bool = False) -> xr.DataArray:
    """Express a temperature in other units.

    Parameters
    ----------
    field : DataArray
        Values with a ``units`` attribute.
    units : str
        Kelvin, Celsius or Fahrenheit, in any usual spelling.
    difference : bool
        True for errors, anomalies and gradients, which are scaled but never shifted.

    Examples
    --------
    >>> float(convert(xr.DataArray(20.0, attrs={"units": "degC"}), "K"))
    293.15
    """
    slope, intercept = conversion(field.attrs.get("units"), units)
    converted = field if slope == 1 else field * slope
    if intercept and not difference:
        converted = converted + intercept
    return converted.assign_attrs({**field.attrs, "units": temperature_units(units) or units})
