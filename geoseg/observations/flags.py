"""What a variable of flags, or a mask, says about land, ice and failed retrievals."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.observations.packing import Packing, numbers
from geoseg.observations.products import FLAG_BITS, MASKS, OCEAN_COLOUR_FAULTS

Mask = NDArray[np.bool_]

_LAND = re.compile(r"(\d+[=_])?land(_.*)?", re.IGNORECASE)
_ICE = re.compile(r"(?!.*(no_|free|without))(.*[_=-]|sea)?ice([_-].*)?", re.IGNORECASE)
_ANALYSIS_MASK = re.compile(r"composite mask|lake bit mask|2=land")
_NOT_LAND = re.compile(r"(?!.*(land|sea|ocean|water)).*(cloud|valid|quality|missing|observ).*", re.IGNORECASE)
_INLAND = re.compile(r".*(lake|river).*", re.IGNORECASE)


@dataclass(frozen=True)
class Flags:
    """The codes for each condition: bits if `kind` is "bits", whole values if "values".

    A plain mask has no codes, and its `kind` says what a true value means: "land" or "sea".
    """

    kind: str
    packing: Packing
    land: tuple[int, ...] = ()
    inland: tuple[int, ...] = ()
    ice: tuple[int, ...] = ()
    bad: tuple[int, ...] = ()

    @classmethod
    def of(cls, name: str, variable: xr.Variable, standard: bool, ocean_colour: bool) -> Flags | None:
        """Interpret a variable. With `standard`, the product's specification fixes its bits."""
        packing = Packing.of(variable)
        title = str(variable.attrs.get("long_name", ""))
        # An analysis's mask keeps its bits when the field beside it is renamed.
        standard |= name == "mask" and bool(
            _ANALYSIS_MASK.search(f"{title} {variable.attrs.get('flag_meanings')}")
        )
        words = str(variable.attrs.get("flag_meanings", "")).replace(",", " ").split()
        kind = "bits" if "flag_masks" in variable.attrs else "values"
        codes = numbers(variable.attrs.get("flag_masks", variable.attrs.get("flag_values")))
        if kind == "bits" and 0 in codes:  # OSTIA has listed the bits' positions
            codes = [2.0**code for code in codes]
        if standard and all(code.is_integer() and int(code).bit_count() == 1 for code in codes):
            kind = "bits"  # early analyses list their bits as values, and still combine them
        meanings = list(zip(words, map(int, codes), strict=True)) if len(words) == len(codes) else []
        land, inland, ice = (
            tuple(code for word, code in meanings if pattern.fullmatch(word))
            for pattern in (_LAND, _INLAND, _ICE)
        )
        # Producers' own bits of l2p_flags have names such as "possible_land_contamination".
        if land and name not in ("l2p_flags", "l2_flags"):
            return cls(kind, packing, land, inland if kind == "bits" else (), ice)
        if standard:
            bad = tuple(code for word, code in meanings if ocean_colour and word in OCEAN_COLOUR_FAULTS)
            land, inland, ice = ((bits,) for bits in FLAG_BITS[name])
            return cls("bits", packing, land, inland, ice, bad)
        if words or _NOT_LAND.fullmatch(title):
            return None
        is_land = MASKS[name.lower()] or variable.attrs.get("standard_name") == "land_binary_mask"
        return cls("land" if is_land else "sea", packing)

    def read(self, raw: NDArray) -> tuple[Mask, Mask, Mask, Mask]:
        """Where there is land, ice or a fault, and where the flags themselves are missing."""
        missing, values = self.packing.missing(raw), self.packing.stored(raw)
        nowhere = np.zeros(raw.shape, bool)
        if self.kind in ("land", "sea"):
            true = (values > 0.5) & ~missing
            return (true if self.kind == "land" else ~true), nowhere, nowhere, nowhere
        if values.dtype.kind not in "iu":
            values = np.where(missing, 0, values).astype(np.int64)

        def having(codes: tuple[int, ...]) -> Mask:
            if not any(codes if self.kind == "bits" else [codes]):
                return nowhere
            if self.kind == "values":
                return np.isin(values, codes) & ~missing
            return ((values & np.bitwise_or.reduce(codes).astype(values.dtype)) != 0) & ~missing

        return having(self.land) & ~having(self.inland), having(self.ice), having(self.bad), missing
