"""Temperature units as producers spell them, and what kind of field a variable holds."""

import re
from collections.abc import Hashable, Mapping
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
_DIFFERENCE = re.compile(
    r"anom|\berr|uncert|bias|\bstdv?\b|deviation|differen|\bdt\b|dtime|gradient|amplitude|\bssta\b|hotspot"
)
_NOT_SEA = re.compile(r"\bair\b|\blst\b|land surface|\bsoil\b|bright|\bbt\b|cloud top|\bt2m\b|dew|\bice surf")
_SEA = re.compile(r"(^|\b|mc|nl|n)sst\d?\b|\bsea (surface|water).* temp|\bwater temp|\b(tos|thetao)\b")
_LOGNORMAL = re.compile(r"\bchl|chlorophyll|\bkd ?490|\bpoc\b|turbidity|suspended")


def temperature_units(units: Any) -> str | None:
    """The CF spelling of a temperature unit, or None for any other unit."""
    text = re.sub(r"[\s_.-]", "", str(units).lower())
    return next((name for name, pattern in _SPELLINGS.items() if pattern.fullmatch(text)), None)


def _words(name: Hashable, attrs: Mapping) -> str:
    text = f"{name or ''} | {attrs.get('standard_name', '')} | {attrs.get('long_name', '')}"
    return re.sub(r"[_-]", " ", text.lower())


def named_as_sst(name: Hashable, attrs: Mapping) -> bool:
    """Whether a variable's names speak of the sea's temperature."""
    return bool(_SEA.search(_words(name, attrs)))


def is_difference(name: Hashable, attrs: Mapping) -> bool:
    """Whether a variable is an anomaly or an error, whose zero does not move with its units."""
    if "units_metadata" in attrs:
        return "difference" in str(attrs["units_metadata"])
    if str(attrs.get("standard_name", "")).endswith("_temperature") and "anom" not in _words(name, attrs):
        attrs = {}  # a long name such as "bias-corrected SST" must not count
    return bool(_DIFFERENCE.search(re.sub(r"bias (corr|adj)", "", _words(name, attrs))))


def holds_sst(name: Hashable, attrs: Mapping) -> bool:
    """Whether a variable is a temperature, and nothing says that it is not the sea's."""
    if not temperature_units(attrs.get("units")) or is_difference(name, attrs):
        return False
    return not _NOT_SEA.search(_words(name, attrs)) or named_as_sst(None, attrs)


def is_lognormal(name: Hashable, attrs: Mapping) -> bool:
    """Whether a field spans decades, as chlorophyll does, and is not stored as a logarithm already."""
    if "scale" in attrs:
        return str(attrs["scale"]) == "log"
    words = _words(name, attrs)
    if re.search(r"(?<!not )\b(log|ln|lg)", f"{words} {attrs.get('units', '')}".lower()) or is_difference(
        name, attrs
    ):
        return False
    return str(attrs.get("display_scale")) == "log" or bool(_LOGNORMAL.search(words))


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
