"""The screening of one dataset, worked out from its header and then applied to blocks of plain arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.observations import units as u
from geoseg.observations.flags import Flags, Mask
from geoseg.observations.mislabelling import check_mask, check_units
from geoseg.observations.packing import Packing, blanked
from geoseg.observations.products import MASKS, QUALITY_SCALES, identify
from geoseg.observations.quantities import holds_sst, is_difference, is_lognormal

MIN_QUALITY = 4
ICE_FRACTION = 0.15
_SCAN_CLOCK = ("year", "day", "millisecond")
_BYTES = np.arange(256, dtype=np.uint8)
_USUAL_FILLS = (-999.0, -9999.0, -99999.0, -32767.0, -32768.0)
_HUGE = 1e30  # netCDF's default fill is 9.97e36


@dataclass(frozen=True)
class Rules:
    """Everything needed to screen a block.

    `names` gives the variable that plays each part: value, and any of quality, flags, bias, error, ice
    and delay. `attrs` are those of the screened field.
    """

    label: str
    product: str
    names: dict[str, Hashable]
    packings: dict[str, Packing]
    slopes: dict[str, float]
    attrs: dict[str, Any]
    dtype: np.dtype
    is_sst: bool
    levels: tuple[int, int]
    flags: Flags | None

    @classmethod
    def of(cls, data: xr.Dataset, label: str, variable: Hashable | None, min_quality: int | None) -> Rules:
        """Read a dataset's attributes, and none of its values."""
        product, name = identify(data, variable, label)
        field = data.variables[name]
        if field.dtype.kind not in "fiub":
            raise GeosegError(
                f"{name!r} in {label} holds {field.dtype}, not numbers. Choose another variable."
            )
        least = MIN_QUALITY if min_quality is None else min_quality
        if least not in range(6):
            raise GeosegError(f"a lowest quality of {least!r} is impossible. Choose from 0 to 5.")

        def first(*patterns: str) -> str | None:
            wanted = (pattern.format(name) if "{}" in pattern else pattern for pattern in patterns)
            found = (key for key in wanted if key != name and key in data.variables)
            return next((key for key in found if set(data.variables[key].dims) <= set(field.dims)), None)

        ancillary = str(field.attrs.get("ancillary_variables", "")).split()
        errors = [key for key in ancillary if first(key) and "standard_error" in _standard_name(data, key)]
        masks = [str(key) for key in data.variables if str(key).lower() in MASKS]
        ice = [str(key) for key in data.variables if _standard_name(data, key) == "sea_ice_area_fraction"]
        parts = {
            "value": name,
            "quality": first(*product.quality),
            "flags": first(*product.flags, *masks),
            "bias": first(product.bias),
            "error": first(product.error, "observation_error", *errors),
            "ice": first(
                product.ice, "siconc", *ice, "ice" if "ice" in data and data["ice"].dtype == bool else ""
            ),
            "delay": first(product.delay),
        }
        if all(map(first, product.scan_clock)):
            parts |= dict(zip(_SCAN_CLOCK, product.scan_clock, strict=False))
        is_sst, flags, levels = holds_sst(name, field.attrs), None, (0, 0)
        if key := parts["flags"]:
            flags = Flags.of(str(key), data.variables[key], key in product.flags, ocean_colour=not is_sst)
            parts["flags"] = key if flags else None
        if key := parts["quality"]:
            scale = QUALITY_SCALES.get(str(key), QUALITY_SCALES["qual"])
            kept = [level for level, quality in enumerate(scale) if quality >= least]
            levels = kept[0], kept[-1]
        names = {part: key for part, key in parts.items() if key is not None}
        packings = {part: Packing.of(data.variables[key]) for part, key in names.items()}
        packings["value"] = Packing.of(field, least_span=10.0 * is_sst)
        if not (
            field.attrs.get("units") or packings["value"].fills
        ):  # no range will catch an undeclared fill
            packings["value"] = replace(packings["value"], fills=_USUAL_FILLS)
        slopes = {part: _slope(part, data.variables[key], field) for part, key in names.items()}
        if product.ice_is_fraction:
            slopes["ice"] = 1.0
        double = field.dtype == np.float64 and np.dtype(field.encoding.get("dtype", float)).kind == "f"
        dtype = np.dtype(np.float64 if double else np.float32)
        return cls(
            label, product.name, names, packings, slopes, _attrs(name, field), dtype, is_sst, levels, flags
        )

    @property
    def inputs(self) -> dict[str, Hashable]:
        """The variables that `apply` needs, by part."""
        return {part: name for part, name in self.names.items() if part not in ("delay", *_SCAN_CLOCK)}

    @property
    def clocks(self) -> list[Hashable]:
        """The variables that `pixel_time` needs, if the file has them."""
        return [self.names[part] for part in ("delay", *_SCAN_CLOCK) if part in self.names]

    @property
    def outputs(self) -> dict[str, np.dtype]:
        """The arrays that `apply` returns, and their types."""
        wanted = {
            "sst": True,
            "observation_error": "error" in self.names,
            "sea": self.flags is not None,
            "ice": "ice" in self.names or bool(self.flags and any(self.flags.ice)),
        }
        return {key: np.dtype(bool) if key in ("sea", "ice") else self.dtype for key in wanted if wanted[key]}

    @property
    def limits(self) -> tuple[float, float]:
        """The range of believable values."""
        low, high = self.packings["value"].limits
        if self.is_sst:
            coldest, warmest = u.sea_range(self.attrs["units"])
            if min(high, warmest) <= max(low, coldest):  # the file's limits are in some other unit
                return coldest, warmest
            return max(low, coldest), min(high, warmest)
        return max(low, 1 / _HUGE if self.attrs.get("scale") == "log" else -_HUGE), min(high, _HUGE)

    def apply(
        self,
        raw: Mapping[str, NDArray],
        inland: Callable[[], Mask] | None = None,
        tally: Counter | None = None,
    ) -> dict[str, NDArray]:
        """Screen one block, given as the stored numbers of each part, all broadcastable to the value's shape.

        `inland` says what is land where the flags are missing. `tally` counts what each rule drops.
        """
        packing, (low, high) = self.packings["value"], self.limits
        values = packing.scaled(raw["value"], self.dtype)
        if len(raw) == 1 and tally is None and _within(values, low, high, packing):
            return {"sst": values}
        keep = ~packing.missing(raw["value"])
        out: dict[str, NDArray] = {}
        if tally is not None:
            tally["no value"] += keep.size - int(keep.sum())

        def drop(rule: str, where: Mask) -> None:
            if tally is not None:
                tally[rule] += int((keep & where).sum())
            np.logical_and(keep, ~where, out=keep)

        ice = np.zeros((), bool)
        if self.flags:
            land, ice, bad, unknown = self.flags.read(raw["flags"])
            if self.flags.kind in ("land", "sea"):
                seen = keep & (values >= low) & (values <= high)
                check_mask(land, values, seen, str(self.names["flags"]), self.label)
            drop("land", land)
            if self.flags.bad:
                drop("flagged as faulty", bad)
            if inland and unknown.any():
                land = land | (unknown & ~keep & inland())
            out["sea"] = ~np.broadcast_to(land, keep.shape)
        if "ice" in raw:
            ice = ice | (self._part("ice", raw) >= ICE_FRACTION - 1e-6)
        if "ice" in self.outputs:
            drop("ice", ice)
            out["ice"] = np.broadcast_to(ice, keep.shape) & out.get("sea", True)
        if "quality" in raw:
            level = self.packings["quality"].stored(raw["quality"])
            drop("low quality", ~((level >= self.levels[0]) & (level <= self.levels[1])))
        inside = (values >= low) & (values <= high)
        if self.is_sst and 10 * np.count_nonzero(keep & inside) < np.count_nonzero(keep):
            check_units(values[keep], self.attrs["units"], f"{self.names['value']!r} in {self.label}")
        drop("out of range", ~inside)
        if "bias" in raw:
            values = values - self._part("bias", raw, missing=0)
        out["sst"] = blanked(values, keep)
        if "error" in raw:
            error = np.broadcast_to(self._part("error", raw), keep.shape)
            out["observation_error"] = blanked(error, keep & (error > 0))
        if tally is not None:
            tally["kept"] += int(keep.sum())
        return out

    def pixel_time(self, time: NDArray, *clocks: NDArray) -> NDArray:
        """Each pixel's time to the millisecond, from the variables in `clocks`; else the file's own."""
        time = time.astype("M8[ns]")
        if "delay" not in self.names:
            year, day, ms = (np.nan_to_num(clock, nan=-1).astype(np.int64) for clock in clocks)
            known = (year > 1970) & (year < 2200) & (day > 0) & (ms >= 0)
            start = np.where(known, year - 1970, 0).astype("M8[Y]").astype("M8[ms]")
            return np.where(known, start + ((day - 1) * 86_400_000 + ms).astype("m8[ms]"), time)
        if clocks[0].dtype.kind == "m":
            ms = clocks[0] / np.timedelta64(1, "ms")
        else:
            ms = self.packings["delay"].unpack(clocks[0], np.float64)
            ms *= 1e3 * self.slopes["delay"]
        ms[np.isnan(ms)] = 0
        return (np.rint(ms, out=ms).astype(np.int64) * 1_000_000 + time.view(np.int64)).view("M8[ns]")

    def _part(self, part: str, raw: Mapping[str, NDArray], missing: float = np.nan) -> NDArray:
        """A companion's values in the field's units. Bytes are looked up, which takes one pass."""
        stored, small = raw[part], raw[part].itemsize == 1 and raw[part].dtype != bool
        values = self.packings[part].unpack(_BYTES.view(stored.dtype) if small else stored, self.dtype)
        if self.slopes[part] != 1:
            values *= self.slopes[part]
        if not np.isnan(missing):
            values[np.isnan(values)] = missing
        return values.take(stored.view(np.uint8), mode="wrap") if small else values


def _within(values: NDArray, low: float, high: float, packing: Packing) -> bool:
    """Whether nothing needs masking, found without a temporary array."""
    if not values.size:
        return False
    least, most = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    slack = abs(packing.scale) / 2 + 1e-6 * max(abs(float(least)), abs(float(most)))
    fills = (fill * packing.scale + packing.offset for fill in packing.fills)
    return not (
        least < low or most > high or any(float(least) - slack <= f <= float(most) + slack for f in fills)
    )


def _standard_name(data: xr.Dataset, name: Hashable) -> str:
    return str(data.variables[name].attrs.get("standard_name", ""))


def _slope(part: str, variable: xr.Variable, field: xr.Variable) -> float:
    """The factor that takes a companion to the field's units, to seconds or to a fraction."""
    units = str(variable.attrs.get("units", "")).lower()
    if part == "delay":
        return next(
            (s for unit, s in {"min": 60, "h": 3600, "d": 86400}.items() if units.startswith(unit)), 1
        )
    if part == "ice":  # fractions are often labelled "%", but a valid range tells the truth
        return 0.01 if units in ("%", "percent") and Packing.of(variable).limits[1] > 1.5 else 1.0
    if part in ("bias", "error") and (own := u.temperature_units(units)):
        return u.conversion(own, u.temperature_units(field.attrs.get("units")) or own)[0]
    return 1.0


def _attrs(name: Hashable, field: xr.Variable) -> dict[str, Any]:
    kept = ("standard_name", "long_name", "units", "units_metadata", "scale", "footprint_km")
    attrs = {key: field.attrs[key] for key in kept if key in field.attrs}
    if units := u.temperature_units(attrs.get("units")):
        attrs["units"] = units
        if is_difference(name, field.attrs):
            attrs["units_metadata"] = "temperature: difference"
    elif is_lognormal(name, field.attrs):
        attrs["scale"] = "log"
    if name != "sst" and not holds_sst(name, field.attrs):  # the name is about to be lost
        attrs.setdefault("long_name", str(name))
    return attrs
