"""Cloud-optimised GeoTIFF: north up, with a float32 band for each variable at each time."""

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from rasterio.errors import NotGeoreferencedWarning

from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.writers import cog
from geoseg.writers.conventions import timestamp
from geoseg.writers.pieces import Pieces

MOST_BANDS = 65535


def save(dataset: xr.Dataset, path: Path, pieces: Pieces) -> None:
    """Write a Dataset that already follows the conventions."""
    grid = Grid.of(dataset)
    profile = {"height": grid.shape[0], "width": grid.shape[1], **cog.PROFILE, **_georeference(dataset, grid)}
    if grid.georeferenced:
        backwards = {grid.y: grid.ys[0] < grid.ys[-1], grid.x: grid.xs[0] > grid.xs[-1]}
        dataset = dataset.isel({dim: slice(None, None, -1) for dim, flip in backwards.items() if flip})
    numeric = {str(name): field for name, field in dataset.data_vars.items() if field.dtype.kind in "fiub"}
    maps = {
        n: f.transpose(..., grid.y, grid.x) for n, f in numeric.items() if {grid.y, grid.x} <= set(f.dims)
    }
    learnt = {n: f.variable for n, f in numeric.items() if f.ndim < 2 and not {grid.y, grid.x} & set(f.dims)}
    count = sum(int(np.prod(field.shape[:-2])) for field in maps.values())
    if not 0 < count <= MOST_BANDS:
        raise GeosegError(
            f"a GeoTIFF holds 1 to {MOST_BANDS:,} bands, and this result has {count:,}. "
            "Write NetCDF or Zarr, or use a recipe, which writes a file for each time."
        )
    # Overviews take every other pixel, since a mean of two flags would be a third flag.
    shapes = cog.level_shapes(grid.shape)
    fields = {name: field.variable.astype(np.float32, copy=False) for name, field in maps.items()}
    levels = [
        {f"{level} {name}": field[..., :: 2**level, :: 2**level] for name, field in fields.items()}
        for level in range(len(shapes))
    ]
    computed = pieces.compute(learnt | {n: v for level in levels for n, v in level.items()}, cog.encode_tile)
    with warnings.catch_warnings(), rasterio.MemoryFile() as model:
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with model.open(driver="GTiff", count=count, **profile) as file:
            file.update_tags(**_tags(dataset.attrs | {name: computed[name].values for name in learnt}))
            for band, (title, attrs) in enumerate(chain.from_iterable(map(_bands, maps.values())), 1):
                file.set_band_description(band, title)
                file.set_band_unit(band, str(attrs.get("units", "")))
                file.update_tags(band, **_tags(attrs))
        tiles = [
            (tile for name, v in level.items() for _, tile in pieces.take(name, v.shape)) for level in levels
        ]
        size = sum(piece.stat().st_size + 8 for piece in pieces.folder.glob("*/*"))
        cog.lay_out(path, model.read(), shapes, tiles, size)


def _bands(field: xr.DataArray) -> Iterator[tuple[str, dict[str, Any]]]:
    """The description and the tags of each of a variable's bands."""
    labels = (
        field.coords.to_dataset()
        .drop_dims(field.dims[-2:], errors="ignore")
        .drop_vars("crs", errors="ignore")
    )
    for layer in np.ndindex(field.shape[:-2]):
        index = dict(zip(field.dims, layer, strict=False))
        here = labels.isel(index, missing_dims="ignore").coords
        at = {
            str(k): timestamp(v.values[()]) if v.dtype.kind == "M" else str(v.values) for k, v in here.items()
        }
        several = [at.get(str(dim), str(i)) for dim, i in index.items() if field.sizes[dim] > 1]
        yield " ".join([str(field.name), *several]), {**field.attrs, **at, "variable": field.name}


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
        if value is not None and key not in ("bidx", "ns", "Conventions", "grid_mapping")
    }
