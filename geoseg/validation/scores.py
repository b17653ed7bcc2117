"""Errors at hidden pixels, as sums that add up over trials, and the table that is made of them."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from geoseg.validation.archive import Mask
from geoseg.validation.peers import gdal_fill

DEPTHS = (0, 2, 5, 10, 20, 50, 100, 200, 500, np.inf)
FRONT_SHARE = 0.1
_BLUR = 1.5  # pixels; a gradient between bare neighbours is mostly the sensor's noise

Spacing = tuple[NDArray, NDArray]


def groups(truth: NDArray, shown: Mask, hidden: Mask, spacing: Spacing, unit: str) -> dict[str, Mask]:
    """Which of the hidden pixels belong to each row of the table."""
    slope = _slope(ndimage.gaussian_filter(gdal_fill(truth), _BLUR), spacing)[hidden]
    sampling = [float(np.median(step)) for step in spacing]
    depth = ndimage.distance_transform_edt(~shown, sampling)[hidden]
    found = {"all": np.ones(depth.size, bool), "fronts": slope >= np.quantile(slope, 1 - FRONT_SHARE)}
    for low, high in pairwise(DEPTHS):
        name = f"{low}-{high} {unit}" if np.isfinite(high) else f"over {low} {unit}"
        found[name] = (depth > low) & (depth <= high)
    return found


def sums(
    errors: Mapping[str, NDArray], spread: NDArray, hidden: Mask, rows: Mapping[str, Mask], spacing: Spacing
) -> pd.DataFrame:
    """Add up each method's errors in each row. `spread` is the first method's standard deviation."""
    weight = np.maximum(ndimage.gaussian_filter(hidden.astype(np.float32), _BLUR), 1e-6)
    inner = ndimage.binary_erosion(hidden)[hidden]
    totals = {}
    for number, (method, field) in enumerate(errors.items()):
        blurred = ndimage.gaussian_filter(np.where(hidden, field, 0), _BLUR) / weight
        error, slope = field[hidden].astype(float), _slope(blurred, spacing)[hidden].astype(float)
        terms = {"pixels": np.ones_like(inner), "error": error, "square": error**2}
        terms |= {"inner": inner, "slope": inner * slope**2}
        if number == 0:
            bar = spread[hidden].astype(float)
            terms |= {"variance": bar**2, "one": abs(error) <= bar, "two": abs(error) <= 2 * bar}
        for row, chosen in rows.items():
            totals[row, method] = {name: term[chosen].sum() for name, term in terms.items()}
    return pd.DataFrame.from_dict(totals, orient="index").rename_axis(["group", "method"])


def table(totals: pd.DataFrame) -> pd.DataFrame:
    """Scores from sums, without the rows that hold no pixel."""
    totals = totals[totals.pixels > 0]
    means = totals.div(totals.pixels, axis=0)
    return pd.DataFrame(
        {
            "pixels": totals.pixels.astype(int),
            "rmse": means.square**0.5,
            "bias": means.error,
            "gradient_error": (totals.slope / totals.inner) ** 0.5,
            "stated_error": means.variance**0.5,
            "within_1sd": means.one,
            "within_2sd": means.two,
        }
    )


def _slope(field: NDArray, spacing: Spacing) -> NDArray:
    down, across = np.gradient(field)
    return np.hypot(down / spacing[0], across / spacing[1])
