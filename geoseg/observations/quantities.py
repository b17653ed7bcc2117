"""What kind of field a variable holds: a sea temperature, a difference of them, a positive quantity."""

import re
from collections.abc import Hashable, Mapping
from typing import Literal

import xarray as xr

from geoseg.observations.units import temperature_units

Quantity = Literal["sea temperature", "temperature difference", "positive", "other"]

_DIFFERENCE = re.compile(
    r"anom|\berr|uncert|bias|\bstdv?\b|deviation|differen|\bdt\b|dtime|gradient|amplitude|\bssta\b|hotspot"
)
_NOT_SEA = re.compile(r"\bair\b|\blst\b|land surface|\bsoil\b|bright|\bbt\b|cloud top|\bt2m\b|dew|\bice surf")
_SEA = re.compile(r"(^|\b|mc|nl|n)sst\d?\b|\bsea (surface|water).* temp|\bwater temp|\b(tos|thetao)\b")
_LOGNORMAL = re.compile(r"\bchl|chlorophyll|\bkd ?490|\bpoc\b|turbidity|suspended")


def quantity_of(field: xr.DataArray) -> Quantity:
    """The kind of a screened field, or of a result's estimate, as its attributes record it."""
    if field.attrs.get("scale") == "log":
        return "positive"
    if holds_sst("", field.attrs):
        return "sea temperature"
    return "temperature difference" if "difference" in field.attrs.get("units_metadata", "") else "other"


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
