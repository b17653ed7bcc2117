"""Cloud-optimised GeoTIFF: north up, with a float32 band for each variable at each time."""

import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.writers.conventions import timestamp
from geoseg.writers.pieces import CHUNK, Pieces, chunk_shape, deflate, inflate

MOST_BANDS = 1024  # a tile holds every band
_CACHE_MEGABYTES = 256


def save(dataset: xr.Dataset, path: Path, pieces: Pieces) -> None:
    """Write a Dataset that already follows the conventions."""
    grid = Grid.of(dataset)
    flips = _flips(grid)
    maps = {
        str(name): field.transpose(..., grid.y, grid.x)
        for name, field in dataset.data_vars.items()
        if {grid.y, grid.x} <= set(field.dims) and field.dtype.kind in "fiub"
    }
    count = sum(int(np.prod(field.shape[:-2])) for field in maps.values())
    if not 0 < count <= MOST_BANDS:
        raise GeosegError(
            f"a GeoTIFF holds 1 to {MOST_BANDS} bands, and this result has {count}. "
            "Write NetCDF or Zarr, or use a recipe, which writes a file for each time."
        )
    profile = {
        "height": grid.shape[0],
        "width": grid.shape[1],
        "count": count,
        **_georeference(dataset, grid),
    }
    learnt = {
        str(name): v.variable for name, v in dataset.data_vars.items() if not {grid.y, grid.x} & set(v.dims)
    }
    fields = {name: field.variable.astype(np.float32) for name, field in maps.items()}
    variables = pieces.compute({**{n: v for n, v in learnt.items() if v.ndim < 2}, **fields}, deflate)
    plain = path.with_name(".plain")
    tiles = {"tiled": True, "blockxsize": CHUNK, "blockysize": CHUNK, "interleave": "band", "bigtiff": "yes"}
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_MEGABYTES * 2**20), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with rasterio.open(
                plain, "w", "GTiff", dtype="float32", nodata=np.nan, **profile, **tiles
            ) as file:
                small = {name: v.values for name, v in variables.items() if name not in maps}
                file.update_tags(**_tags({**dataset.attrs, **small}))
                first, checksum = 1, 0
                for name, field in maps.items():
                    checksum += _fill_bands(file, first, field, pieces, flips)
                    first += int(np.prod(fields[name].shape[:-2]))
            # Overviews take the nearest pixel, since a mean of two flags would be a third flag.
            options = {"compress": "deflate", "level": 1, "predictor": "yes", "resampling": "nearest"}
            options |= {
                "blocksize": 256 if count > 64 else CHUNK,
                "bigtiff": "if_safer",
                "num_threads": "all_cpus",
            }
            rasterio.shutil.copy(plain, path, driver="COG", **options)
            # GDAL does not report every failed write: a full disk can leave a damaged file and no error.
            if _read_back(path) != checksum:
                raise OSError("it does not read back as it was written")
    except (RasterioError, CPLE_BaseError, SystemError) as error:  # the last is GDAL failing without a word
        raise OSError(str(error.__cause__ or error)) from error


def _fill_bands(file: Any, first: int, field: xr.DataArray, pieces: Pieces, flips: tuple[bool, bool]) -> int:
    layers, (height, width) = field.shape[:-2], field.shape[-2:]
    labels = (
        field.coords.to_dataset()
        .drop_dims(field.dims[-2:], errors="ignore")
        .drop_vars("crs", errors="ignore")
    )
    for band, layer in enumerate(np.ndindex(layers), first):
        here = labels.isel(dict(zip(field.dims, layer, strict=False)), missing_dims="ignore").coords
        at = {
            str(k): timestamp(v.values[()]) if v.dtype.kind == "M" else str(v.values) for k, v in here.items()
        }
        several = [
            at.get(str(dim), str(i))
            for dim, i in zip(field.dims, layer, strict=False)
            if field.sizes[dim] > 1
        ]
        file.set_band_description(band, " ".join([str(field.name), *several]))
        file.set_band_unit(band, str(field.attrs.get("units", "")))
        file.update_tags(band, **_tags({**field.attrs, **at, "variable": field.name, "grid_mapping": None}))
    checksum = 0
    for (*index, row, col), packed in pieces.take(str(field.name), field.shape):
        tile = inflate(packed, np.dtype("<f4"), chunk_shape(field.shape)[-2:])[: height - row, : width - col]
        if flips[0]:
            tile, row = tile[::-1], height - row - tile.shape[0]
        if flips[1]:
            tile, col = tile[:, ::-1], width - col - tile.shape[1]
        band = first + (int(np.ravel_multi_index(index, layers)) if layers else 0)
        file.write(tile, band, window=Window(col, row, tile.shape[1], tile.shape[0]))
        checksum += _checksum(tile)
    return checksum


def _checksum(values: NDArray[np.float32]) -> int:
    return int(np.where(np.isnan(values), 1, values.view(np.uint32)).sum(dtype=np.uint64))


def _read_back(path: Path, **level: int) -> int:
    """Decode every tile, also of the overviews, and return the checksum of the full image."""
    with rasterio.open(path, num_threads="all_cpus", **level) as file:
        for overview in range(0 if level else len(file.overviews(1))):
            _read_back(path, overview_level=overview)
        (height, width), across = file.block_shapes[0], max(64 // file.count, 1)
        corners = product(range(0, file.width, width * across), range(0, file.height, height))
        return sum(_checksum(file.read(window=Window(*corner, width * across, height))) for corner in corners)


def _flips(grid: Grid) -> tuple[bool, bool]:
    return grid.georeferenced and grid.ys[0] < grid.ys[-1], grid.georeferenced and grid.xs[0] > grid.xs[-1]


def _georeference(dataset: xr.Dataset, grid: Grid) -> dict[str, Any]:
    if not grid.georeferenced:
        if any(coordinate.attrs.get("standard_name") == "latitude" for coordinate in dataset.coords.values()):
            raise GeosegError(
                "a GeoTIFF cannot hold a curved grid. Regrid with --resolution, or write NetCDF."
            )
        return {}
    steps = []
    for name, axis, other in ((grid.y, grid.ys, grid.xs), (grid.x, grid.xs, grid.ys)):
        spaced = axis if axis.size > 1 else other
        steps.append(np.ptp(spaced) / max(spaced.size - 1, 1) or 1.0)
        if np.abs(axis - np.linspace(axis[0], axis[-1], axis.size)).max() > 0.25 * steps[-1]:
            raise GeosegError(
                f"{name} is unevenly spaced, which a GeoTIFF cannot hold. "
                "Regrid with --resolution, or write NetCDF."
            )
    dy, dx = steps
    west = grid.xs.min() - dx / 2
    west -= 360 if grid.geographic and grid.xs.min() >= 180 else 0
    return {
        "crs": dataset["crs"].attrs.get("crs_wkt", "EPSG:4326"),
        "transform": rasterio.Affine(dx, 0, west, 0, -dy, grid.ys.max() + dy / 2),
    }


def _tags(attrs: dict) -> dict[str, str]:
    return {
        str(key): " ".join(map(str, np.ravel(value)))
        for key, value in attrs.items()
        if value is not None and key not in ("bidx", "ns", "Conventions")
    }
