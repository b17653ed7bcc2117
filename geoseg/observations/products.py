"""The habits of each family of products, and which of a dataset's variables to read."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import xarray as xr

from geoseg.axes import role
from geoseg.errors import GeosegError
from geoseg.observations.quantities import holds_sst, is_difference, named_as_sst
from geoseg.observations.units import temperature_units

_BOUNDS = re.compile("bnds|bounds|palette")


@dataclass(frozen=True)
class Product:
    """The variables that go with a field. Those that a file lacks are passed over.

    A dataset is of this product if it has one of `fields` and one of `marks`, which may be variables
    or global attributes. In the other names, ``{}`` stands for the field's name.
    """

    name: str
    fields: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    quality: tuple[str, ...] = ("quality_level", "pathfinder_quality_level", "qual_{}", "qual_sst", "DQF")
    flags: tuple[str, ...] = ("l2p_flags", "l2_flags")
    bias: str = ""
    error: str = ""
    ice: str = "sea_ice_fraction"
    ice_is_fraction: bool = False  # although its units say "%"
    delay: str = ""
    scan_clock: tuple[str, ...] = ()


_GDS_MARKS = (
    "quality_level",
    "l2p_flags",
    "sses_bias",
    "sses_standard_deviation",
    "sst_dtime",
    "gds_version_id",
)

PRODUCTS = (
    Product("geoseg result", ("estimate",), ("edge_uncertainty",), error="uncertainty"),
    # Pathfinder's SSES and sst_dtime variables exist but are empty.
    Product(
        "AVHRR Pathfinder", ("sea_surface_temperature",), ("pathfinder_quality_level",), ice_is_fraction=True
    ),
    Product(
        "GHRSST, version 1",
        ("sea_surface_temperature",),
        ("proximity_confidence",),
        quality=("proximity_confidence",),
        bias="SSES_bias_error",
        error="SSES_standard_deviation_error",
        delay="sst_dtime",
    ),
    Product(
        "GHRSST",
        ("sea_surface_temperature",),
        _GDS_MARKS,
        bias="sses_bias",
        error="sses_standard_deviation",
        delay="sst_dtime",
    ),
    Product(
        "GHRSST, adjusted",
        ("adjusted_sea_surface_temperature",),
        _GDS_MARKS,
        error="adjusted_standard_deviation_error",
        delay="sst_dtime",
    ),
    Product("GHRSST L4", ("analysed_sst",), ("analysed_sst",), flags=("mask",), error="analysis_error"),
    Product(
        "NASA OBPG",
        ("sst", "sst4", "sst_triple"),
        ("qual_sst", "qual_sst4", "qual_sst_triple", "l2_flags"),
        bias="bias_{}",
        error="stdv_{}",
        scan_clock=("year", "day", "msec"),
    ),
    Product("GOES ABI", ("SST",), ("DQF", "goes_imager_projection")),
    Product("NOAA OISST", ("sst",), ("err", "anom", "zlev"), error="err", ice="ice", ice_is_fraction=True),
)
PLAIN_SST = Product("CF", bias="sses_bias", error="sses_standard_deviation", delay="sst_dtime")
OTHER_FIELD = Product("CF", quality=("qual_{}", "DQF"))

# Each stored level on GHRSST's scale: 0 no data, 1 bad, 2 worst usable, 3 low, 4 acceptable, 5 best.
QUALITY_SCALES = {
    "quality_level": (0, 1, 2, 3, 4, 5),
    "proximity_confidence": (0, 1, 2, 3, 4, 5),
    "pathfinder_quality_level": (1, 2, 3, 3, 4, 4, 4, 5),
    "qual": (5, 4, 3, 1, 0),
    "DQF": (5, 3, 1, 0),
}

# The bits that GHRSST and OBPG fix, for land, inland water and ice.
FLAG_BITS = {"l2p_flags": (2, 8 | 16, 4), "mask": (2, 4 | 16, 8), "l2_flags": (2, 0, 1 << 24)}

# The l2_flags that OBPG itself masks when it bins ocean colour.
OCEAN_COLOUR_FAULTS = frozenset(
    {"ATMFAIL", "HIGLINT", "HILT", "HISATZEN", "STRAYLIGHT", "CLDICE", "COCCOLITH", "HISOLZEN", "LOWLW"}
    | {"CHLFAIL", "NAVWARN", "MAXAERITER", "CHLWARN", "ATMWARN", "NAVFAIL"}
)

# Masks with no flag attributes, and whether a value other than zero is land.
MASKS = {
    **dict.fromkeys(("sea", "sea_mask", "seamask", "ocean_mask", "mask", "mask_rho", "lsmask"), False),
    **dict.fromkeys(("land", "land_mask", "landmask", "lsm", "land_binary_mask"), True),
}


class AmbiguousVariable(GeosegError):
    """Several variables could be the temperature."""


def identify(data: xr.Dataset, variable: Hashable | None, label: str) -> tuple[Product, Hashable]:
    """Recognise the product and choose the field. `label` names the data in errors."""
    present = {*data.variables, *data.attrs}
    if variable is not None and variable not in data.data_vars:
        raise GeosegError(f"{label} has no variable {variable!r}. Choose among {_listed(fields_of(data))}.")
    for product in PRODUCTS:
        for field in product.fields:
            if field in data.data_vars and variable in (None, field) and present.intersection(product.marks):
                return product, field
    if variable is None:
        variable = _temperature(data, label)
    attrs = data.variables[variable].attrs
    is_sst = holds_sst(variable, attrs) or ("units" not in attrs and named_as_sst(variable, attrs))
    return (PLAIN_SST if is_sst else OTHER_FIELD), variable


def fields_of(data: xr.Dataset) -> list[Hashable]:
    """The variables that could be mapped."""
    numeric = {name: data.variables[name] for name in data.data_vars}
    numeric = {name: v for name, v in numeric.items() if v.dtype.kind in "fiu" and not role(name, v.attrs)}
    least = min(2, max((v.ndim for v in numeric.values()), default=0))
    return [name for name, v in numeric.items() if v.ndim >= max(least, 1) and not _BOUNDS.search(str(name))]


def _temperature(data: xr.Dataset, label: str) -> Hashable:
    fields = {name: data.variables[name].attrs for name in fields_of(data)}
    if "sst" in fields and "sea" in data.variables:  # a saved scene, perhaps not of a temperature
        return "sst"
    temperatures = [name for name, attrs in fields.items() if holds_sst(name, attrs)]
    unitless = [
        name
        for name, attrs in fields.items()
        if not temperature_units(attrs.get("units"))
        and (named_as_sst(name, {}) or str(attrs.get("standard_name")).endswith("surface_temperature"))
        and not is_difference(name, attrs)
        and not any(word in str(name).lower() for word in ("qual", "flag", "mask", "count", "num", "front"))
    ]
    found = [name for name in temperatures if named_as_sst(name, fields[name])] or temperatures or unitless
    if len(found) > 1:
        count = "two" if len(found) == 2 else len(found)
        raise AmbiguousVariable(
            f"{label} has {count} temperature variables, {_listed(found)}. Choose one with --variable."
        )
    if not found:
        remedy = f"Choose among {_listed(list(fields))} with --variable." if fields else "It holds no maps."
        raise GeosegError(f"{label} has no sea temperature variable. {remedy}")
    return found[0]


def _listed(names: list[Hashable]) -> str:
    quoted = [repr(name) for name in names[:12]] + ["others"] * (len(names) > 12)
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]])) or "none"
