"""NIfTI and PNG, each of which holds one field."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geoseg.errors import GeosegError, require
from geoseg.grid import Grid

_MAIN = ("label", "estimate", "sst")
_SPACE = ("x", "y", "z")


def write_image(result: xr.Dataset | xr.DataArray, path: Path) -> None:
    """Write a DataArray, or a result's ``label`` or ``estimate``, in the format that the suffix names.

    Examples
    --------
    >>> geoseg.write(geoseg.classify(volume, 3).probability, "tissues.nii.gz")  # doctest: +SKIP
    """
    if isinstance(result, xr.Dataset):
        names = [name for name in _MAIN if name in result][:1] or [str(name) for name in result]
        if len(names) != 1:
            raise GeosegError(f"{path.name} can hold one field. Choose one of {', '.join(map(str, names))}.")
        result = result[names[0]]
    if result.dtype.kind not in "fiub":
        raise GeosegError(f"{result.name!r} holds {result.dtype}, which {path.name} cannot. Write NetCDF.")
    header = result.coords["image_header"].attrs if "image_header" in result.coords else {}
    (_png if path.suffix.lower() == ".png" else _nifti)(result, header, path)


def _nifti(field: xr.DataArray, header: dict[str, Any], path: Path) -> None:
    nibabel = require("nibabel", "nifti")
    affine = np.reshape(header.get("affine", np.eye(4)), (4, 4))
    if "affine" in header:
        field = field.expand_dims([dim for dim in _SPACE if dim in field.coords and dim not in field.dims])
        space = [dim for dim in _SPACE if dim in field.dims]
        affine = affine @ _selection(field, space)
    elif set(_SPACE[:2]) <= set(field.dims):
        space = [dim for dim in _SPACE if dim in field.dims]
    else:
        space = [str(dim) for dim in field.dims if dim != "class"][-3:]
    values = field.transpose(*space, ...).values
    if values.ndim > 7 or max(values.shape, default=0) >= 2**15 or not space:
        raise GeosegError(f"NIfTI cannot hold an array of shape {values.shape}. Write NetCDF.")
    if values.ndim > len(space):  # NIfTI's first three axes are always space
        values = np.expand_dims(values, tuple(range(len(space), 3)))
    if values.dtype.itemsize == 1:  # many viewers lack int8
        values = values.astype(np.int16)
    image = nibabel.Nifti1Image(values, affine, dtype=values.dtype)
    if header.get("sform_code") or header.get("qform_code"):
        image.set_sform(affine, int(header["sform_code"]))
        image.set_qform(affine, int(header["qform_code"]))
    image.header.set_xyzt_units(header.get("units_of_space", "unknown"))
    nibabel.save(image, path)


def _selection(field: xr.DataArray, space: list[str]) -> np.ndarray:
    """The map from this array's indices to those of the file that it was cut from."""
    selection = np.eye(4)
    for dim in space:
        axis, indices = _SPACE.index(dim), field[dim].values
        steps = np.unique(np.diff(indices)) if indices.size > 1 else np.ones(1)
        if steps.size > 1:
            raise GeosegError(f"{dim} is unevenly spaced, which NIfTI cannot hold. Write NetCDF.")
        selection[axis, axis], selection[axis, 3] = steps[0], indices[0]
    return selection


def _png(field: xr.DataArray, header: dict[str, Any], path: Path) -> None:
    from PIL import Image, PngImagePlugin

    grid = Grid.of(field)
    if field.size != grid.shape[0] * grid.shape[1]:
        raise GeosegError(f"a PNG holds one map, not {dict(field.sizes)}. Write .nc, .tif or .nii.")
    values = field.transpose(..., grid.y, grid.x).values.reshape(grid.shape)
    if grid.georeferenced:  # north up
        values = values[:: -1 if grid.ys[0] < grid.ys[-1] else 1, :: -1 if grid.xs[0] > grid.xs[-1] else 1]
    known = np.isfinite(values)
    options: dict[str, Any] = {}
    if field.name == "label":
        # Pixels hold the labels themselves, and the palette spreads them from black to white.
        image = Image.fromarray(np.where(known & (values >= 0), values, np.uint8(255)).astype(np.uint8))
        top = max(np.max(field.attrs.get("flag_values", values[known]), initial=1), 1)
        image.putpalette(np.minimum(np.arange(256) * 255 // int(top), 255).repeat(3).tolist())
        options["transparency"] = 255
    elif field.name in ("estimate", "image", "sst") and known.all() and _fits(values, header.get("bits", 0)):
        image = Image.fromarray(np.rint(values).astype(f"uint{header['bits']}"))
    else:
        low, high = (float(end(values[known])) if known.any() else 0.0 for end in (np.min, np.max))
        scale = (high - low) / 65534 or 1.0
        levels = np.where(known, np.rint((values.astype(float) - low) / scale) + 1, 0)
        image, text = Image.fromarray(levels.astype(np.uint16)), PngImagePlugin.PngInfo()
        text.add_text("scale_factor", repr(scale))
        text.add_text("add_offset", repr(low - scale))
        options = {"pnginfo": text, "transparency": 0}
    image.save(path, "PNG", **options)


def _fits(values: np.ndarray, bits: int) -> bool:
    return bool(bits and values.min() > -0.5 and values.max() < 2 ** int(bits) - 0.5)
