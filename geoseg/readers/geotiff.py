"""GeoTIFF in any coordinate system. Bands are variables, or times of one variable."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio
import xarray as xr
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from geoseg.axes import role
from geoseg.errors import GeosegError
from geoseg.observations.dating import DATE_ATTRIBUTES, decoded_times
from geoseg.projections import axis_attrs
from geoseg.readers.containers import Container, Request, as_header, check_size, placeholder
from geoseg.times import time_in_name, time_in_tag

_DATED = re.compile(r"(^X|[ _])?\d{4}[-_.]?\d\d[-_.]?\d\d([T _]?\d\d(:?\d\d){0,2}Z?)?")
_TAGS = {"standard_name", "long_name", "units", "units_metadata", "scale_factor", "add_offset"}
_TAGS |= {"flag_meanings", "flag_masks", "flag_values", "ancillary_variables"}
_POSITIONS = ("longitude", "latitude")


class GeoTIFF(Container):
    """A rotated or sheared raster is given positions for each pixel, and is gridded as a swath is."""

    lone_field_is_wanted = True

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self.reading() as path, rasterio.open(path, driver="GTiff") as file:
            yield file

    def is_located(self) -> bool:
        """Whether this is a map rather than a plain picture."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with self._opened() as file:
                check_size(self.label, file.shape, file.block_shapes[0], np.dtype(file.dtypes[0]).itemsize)
                if not _crs(file) and not file.transform.is_identity:
                    raise GeosegError(
                        f"{self.label} has a position but no coordinate system. "
                        "Unless it was cut short, give it one, as with: rio edit-info --crs EPSG:4326"
                    )
                return bool(_crs(file))

    def declared_size(self, start: Path) -> int:
        with suppress(OSError), rasterio.open(start, driver="GTiff") as file:
            return 2 * prod(file.shape) * sum(np.dtype(kind).itemsize for kind in file.dtypes)
        with start.open("rb") as stream:
            head = stream.read(16)
        # The directory is still to come, and the header says where: later in a BigTIFF.
        offset = head[8:16] if b"+" in head[2:4] else head[4:8]
        return int.from_bytes(offset, "little" if head[:1] == b"I" else "big")

    def header(self) -> xr.Dataset:
        with self._opened() as file:
            attrs = {key.removeprefix("NC_GLOBAL#"): value for key, value in file.tags().items()}
            axes, others, dims = _axes(file)
            bands = _bands(file)
            for name, (numbers, times) in bands.items():
                first = numbers[0] - 1
                if len({(file.scales[n - 1], file.offsets[n - 1]) for n in numbers}) > 1:
                    raise GeosegError(
                        f"the bands of {self.label} are scaled differently. Save one file for each."
                    )
                own = {**attrs, **file.tags(numbers[0])}
                own = {key.lower(): value for key, value in own.items() if key.lower() in _TAGS}
                if (file.scales[first], file.offsets[first]) != (1, 0):
                    own |= {"scale_factor": file.scales[first], "add_offset": file.offsets[first]}
                elif (
                    np.dtype(file.dtypes[first]).kind == "f"
                ):  # unpacked, with the packing's tags left behind
                    own |= {"scale_factor": 1, "add_offset": 0}
                own |= {"units": file.units[first]} if file.units[first] else {}
                own |= {"_FillValue": file.nodata} if file.nodata is not None else {}
                if times and ("time" not in axes or axes["time"].size == len(times)):
                    axes["time"] = xr.Variable("time", np.array(times, "M8[ns]"))
                elif len(numbers) > 1:
                    continue
                lead = int("time" in axes and axes["time"].size == len(numbers) and bool(times))
                shape, chunk = (len(numbers),) * lead + file.shape, (1,) * lead + file.block_shapes[first]
                dtype = np.result_type(file.dtypes[first], *[np.float32] * _has_mask(file))
                others[name] = placeholder(("time",) * lead + dims, shape, dtype, own, chunk)
        return as_header(axes, others, attrs)

    def read(self, requests: Sequence[Request]) -> list[NDArray]:
        with self._opened() as file:
            bands, found = _bands(file), []
            for name, (*lead, rows, cols) in requests:
                if name not in bands:
                    t, (down, across) = file.transform, np.mgrid[rows, cols] + 0.5
                    x, y = t.a * across + t.b * down + t.c, t.d * across + t.e * down + t.f
                    places = pyproj.Transformer.from_crs(_crs(file), 4326, always_xy=True).transform(x, y)
                    found.append(places[_POSITIONS.index(str(name))])
                    continue
                numbers = bands[str(name)][0]
                wanted, window = numbers[lead[0]] if lead else numbers[0], Window.from_slices(rows, cols)
                values = file.read(wanted, window=window)
                if _has_mask(file):
                    values = np.where(file.read_masks(wanted, window=window) > 0, values, np.float32(np.nan))
                found.append(values)
            return found


def _crs(file: Any) -> str | None:
    """GDAL gives a copy of a plain NetCDF grid no system, but keeps the units of its axes as tags."""
    if file.crs:
        return file.crs.to_wkt()
    units = {value for key, value in file.tags().items() if key.endswith("#units")}
    return "EPSG:4326" if {"latitude", "longitude"} <= {role("", {"units": each}) for each in units} else None


def _has_mask(file: Any) -> bool:
    return MaskFlags.per_dataset in file.mask_flag_enums[0]


def _axes(file: Any) -> tuple[dict, dict, tuple[str, str]]:
    t, crs = file.transform, pyproj.CRS.from_user_input(_crs(file))
    if t.b or t.d:
        return (
            {},
            {name: placeholder(("y", "x"), file.shape, float, {}, ()) for name in _POSITIONS},
            ("y", "x"),
        )
    ys, xs = t.f + t.e * (np.arange(file.height) + 0.5), t.c + t.a * (np.arange(file.width) + 0.5)
    plain = crs.is_geographic and not crs.is_derived
    (y, x), (north, east) = ("lat", "lon") if plain else ("y", "x"), axis_attrs(crs)
    axes = {y: xr.Variable(y, ys.round(10), north), x: xr.Variable(x, xs.round(10), east)}
    return axes, {} if plain else {"crs": xr.Variable((), np.int32(0), crs.to_cf())}, (y, x)


def _bands(file: Any) -> dict[str, tuple[list[int], list[np.datetime64]]]:
    """Each variable's band numbers, and their times if they have any."""
    bands: dict[str, tuple[list[int], list[np.datetime64]]] = {}
    clock = file.tags().get("time#units")
    for number, description in enumerate(file.descriptions, 1):
        tags = file.tags(number)
        if clock and "NETCDF_DIM_time" in tags:  # as gdal_translate leaves a NetCDF file's times
            time = decoded_times(
                xr.Variable((), float(tags["NETCDF_DIM_time"]), {"units": clock}), file.name
            )[0]
        else:
            dates = [time_in_tag(value) for key, value in tags.items() if key.lower() in DATE_ATTRIBUTES]
            time = next(
                (date for date in [*dates, time_in_name(description or "")] if date is not None), None
            )
        name = tags.get("NETCDF_VARNAME") or _DATED.sub("", description or "").strip(" _")
        name = name or ("band" if file.count == 1 or time is not None else f"band{number}")
        if name in bands and time is None:
            name = f"band{number}"
        if file.colorinterp[number - 1].name != "alpha":
            numbers, times = bands.setdefault(name, ([], []))
            numbers.append(number)
            times.extend([] if time is None else [time])
    return bands
