"""`classify`: the mixtures on labelled data."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import asdict, fields
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import horizontal_axes, time_dim
from geoseg.errors import GeosegError
from geoseg.mixtures import MOST_CLASSES, Settings, count_by_bic, fit
from geoseg.observations import is_temperature, screen
from geoseg.provenance import inherited

_WATER_MASSES = 3  # a sea is a continuum, in which BIC finds as many classes as it is allowed
_IMAGES_FOR_BIC = 8
_DTYPES = {
    "label": np.int8,
    "probability": np.float32,
    "class_weight": np.float64,
    "class_mean": np.float64,
    "class_deviation": np.float64,
}


def classify(
    data: Any,
    classes: int | str = "auto",
    *,
    method: str = "mem",
    mask: Any = None,
    variable: Hashable | None = None,
    dims: Sequence[Hashable] | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Sort pixels into classes of similar value, with the Gaussian mixtures of Saeed et al.

    Each time gets its own mixture. The start is not random, so results repeat. The result is lazy if the
    input is, but ``classes="bic"`` first reads up to eight of the images.

    Parameters
    ----------
    data : array, DataArray or Dataset
        A signal, image, volume or scene, with NaN where there is no value. Of a `segment` result the
        estimate is classified, so that water under cloud has a class too.
    classes : int, "bic" or "auto"
        How many classes, up to 64, or "bic" to choose from 1 to 10. The default is three for a temperature,
        and "bic" for anything else.
    method : {"mem", "nem", "gmm"}
        "gmm" treats each pixel alone, "nem" adds a prior from its neighbours, and "mem" another from its
        parents and grandparents in a Haar pyramid.
    mask : array of bool, optional
        True on the pixels to classify.
    variable : str, optional
        The field to take from a Dataset.
    dims : sequence of str, optional
        The axes of one image; others are looped over. By default a map's two, else the last three
        besides time.
    **settings
        ``neighbour_weight``, ``parent_weight`` and ``grandparent_weight`` (α = 0.7, β = 0.03, γ = 0.01);
        ``tolerance`` (1e-4), the change in log-likelihood a pixel at which to stop; ``iterations`` (200);
        ``refit_weights``, "mean" for the textbook update of p(k) in place of "conditional".

    Returns
    -------
    Dataset
        ``label``, from 0 for the lowest class mean, and -1 where there is no value; ``probability``, along
        ``class``; and the mixture, as ``class_weight``, ``class_mean`` and ``class_deviation``, the last
        two in the data's units.

    Notes
    -----
    A larger `neighbour_weight` gives smoother classes, and loses thin ones. The paper gives no weights, so
    these were chosen on the three-class image and the brain of ``benchmarks.papers``. With a spatial prior
    the textbook update of p(k) counts a class's abundance twice, and the commonest class can swallow the
    others. By default p(k) is set so that the whole prior predicts each class's share.

    With fewer distinct values than classes, the last classes are empty. An image with no usable pixel is an
    error, but in a stack or a lazy result it gets labels of -1.

    Examples
    --------
    >>> classify(np.array([[1.0, 1.2, 5.0, 5.1]]), 2).label.values
    array([[0, 0, 1, 1]], dtype=int8)
    """
    known = [field.name for field in fields(Settings)][1:]
    if unknown := sorted(settings.keys() - known):
        raise GeosegError(f"classify has no setting {unknown[0]!r}. Choose from {', '.join(known)}.")
    chosen = Settings(method, **settings)
    if classes not in ("bic", "auto") and not (isinstance(classes, Integral) and 0 < classes <= MOST_CLASSES):
        raise GeosegError(f"classes={classes!r} is impossible. Give 1 to {MOST_CLASSES}, or 'bic'.")
    field, origin = _field(data, variable, mask)
    if classes == "auto" and is_temperature(field):
        classes = _WATER_MASSES
    axes = _image_axes(field, dims)
    # The pyramid and the sweeps start from a corner, which must be the same in a flipped copy.
    flips = {
        axis: slice(None, None, -1)
        for axis in axes
        if axis in field.indexes and field.indexes[axis].is_monotonic_decreasing
    }
    image = field.variable.isel(flips).transpose(..., *axes)
    others = image.dims[: -len(axes)]
    if image.chunks:
        image = image.chunk(dict.fromkeys(others, 1) | dict.fromkeys(axes, -1))
    count = _count(image, len(others)) if isinstance(classes, str) else int(classes)
    outputs = xr.apply_ufunc(
        _fit_each,
        image,
        kwargs={"axes": len(axes), "classes": count, "settings": chosen},
        input_core_dims=[axes],
        output_core_dims=[axes, ["class", *axes], ["class"], ["class"], ["class"]],
        dask="parallelized",
        output_dtypes=list(_DTYPES.values()),
        dask_gufunc_kwargs={"output_sizes": {"class": count}},
        keep_attrs=False,
    )
    found = xr.Dataset(dict(zip(_DTYPES, outputs, strict=True))).isel(flips)
    if not image.chunks and not found.class_weight.any():
        raise GeosegError("the data has no pixel to classify. Check the mask, the box and the cloud cover.")
    result = found.transpose("class", *field.dims).assign_coords(field.coords)
    result.coords["class"] = (
        "class",
        np.arange(count, dtype=np.int8),
        {"long_name": "class, by rising mean"},
    )
    _describe(result, field)
    result.attrs = {key: origin.attrs[key] for key in ("source",) if key in origin.attrs} | inherited(
        [origin.attrs]
    )
    result.attrs |= {f"geoseg_{name}": value for name, value in {"classes": count, **asdict(chosen)}.items()}
    result.encoding["sources"] = list(origin.encoding.get("sources", ()))
    return result


def _field(data: Any, variable: Hashable | None, mask: Any) -> tuple[xr.DataArray, xr.Dataset]:
    """The values to classify, NaN elsewhere, and the Dataset that names their sources."""
    if not isinstance(data, xr.Dataset | xr.DataArray):
        array = data if hasattr(data, "dtype") else np.asarray(data)
        if array.dtype.kind not in "fiub" or not array.ndim:
            raise GeosegError(
                f"classify takes an array of numbers, not {type(data).__name__}. Open it first."
            )
        data = xr.DataArray(array)
    if isinstance(data, xr.Dataset) and variable is None and {"estimate", "status"} <= set(data):
        variable = "estimate"
    scene = screen(data, variable=variable)
    field = scene.sst
    if scene.sea.attrs["origin"] in ("file", "user"):
        field = field.where(scene.sea)
    if "ice" in scene:
        field = field.where(~scene.ice)
    if mask is not None:
        try:
            field = field.where(screen(scene.sst, sea=mask).sea)
        except GeosegError as error:
            raise GeosegError(str(error).replace("sea", "mask", 1)) from None
    attrs = dict(scene.sst.attrs)
    if attrs.get("scale") == "log":
        field, attrs = xr.apply_ufunc(np.log10, field.where(field > 0), dask="allowed"), {"scale": "log"}
    field = field.copy(deep=False)
    field.attrs, field.encoding = attrs, scene.sst.encoding
    if "class" in field.dims:
        raise GeosegError("the data already has an axis named 'class'. Rename it, or select one class.")
    return field, scene


def _image_axes(field: xr.DataArray, dims: Sequence[Hashable] | None) -> list[Hashable]:
    if dims is not None:
        axes: list[Hashable] = [dims] if isinstance(dims, str) else list(dims)
        if not (0 < len(axes) <= 3 and len(set(axes) & set(field.dims)) == len(axes)):
            raise GeosegError(f"dims={dims!r} is impossible. Give one to three of {field.dims}.")
        return axes
    found = horizontal_axes(field)
    mapped = "grid_mapping" in field.encoding
    for y, x in (("latitude", "longitude"), *[("y", "x")] * mapped):
        if y in found and x in found and found[y][0] != found[x][0]:
            return [found[y][0], found[x][0]]
    spatial: list[Hashable] = [dim for dim in field.dims if dim not in (time_dim(field), "time", "band")]
    spatial = [dim for dim in spatial if field.sizes[dim] > 1] or list(field.dims)
    return spatial[-3:]


def _count(image: xr.Variable, others: int) -> int:
    shape = image.shape[:others]
    picks = np.unique(np.linspace(0, np.prod(shape) - 1, _IMAGES_FOR_BIC).astype(int))
    samples = (image[np.unravel_index(pick, shape)].values for pick in picks)
    return count_by_bic(values[np.isfinite(values)] for values in samples)


def _fit_each(images: NDArray, axes: int, classes: int, settings: Settings) -> tuple[NDArray, ...]:
    fits = [fit(image, classes, settings) for image in images.reshape(-1, *images.shape[-axes:])]
    if not all(one.converged for one in fits):
        message = f"the mixture was still changing after {settings.iterations} iterations"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    rows = ((f.label, f.probability, f.mixture.weight, f.mixture.mean, f.mixture.variance**0.5) for f in fits)
    return tuple(
        (np.stack(parts) if len(parts) > 1 else parts[0]).reshape(images.shape[:-axes] + parts[0].shape)
        for parts in zip(*rows, strict=True)
    )


def _describe(result: xr.Dataset, field: xr.DataArray) -> None:
    labels = np.arange(-1, result.sizes["class"], dtype=np.int8)
    meanings = " ".join(["unclassified", *(f"class_{label}" for label in labels[1:])])
    units = {"units": field.attrs["units"]} if "units" in field.attrs else {}
    values = "base-10 logarithms" if field.attrs.get("scale") == "log" else "values"
    result.label.attrs = {
        "long_name": "most probable class",
        "flag_values": labels,
        "flag_meanings": meanings,
    }
    result.probability.attrs = {"long_name": "probability of each class", "units": "1"}
    result.class_weight.attrs = {"long_name": "share of the pixels in each class", "units": "1"}
    result.class_mean.attrs = {"long_name": f"mean of each class's {values}", **units}
    result.class_deviation.attrs = {"long_name": f"standard deviation of each class's {values}", **units}
    if mapping := field.encoding.get("grid_mapping"):
        result.label.encoding["grid_mapping"] = result.probability.encoding["grid_mapping"] = mapping
