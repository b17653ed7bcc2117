"""The simple ways to fill a gap, which geoseg is scored beside."""

import numpy as np
from numpy.typing import NDArray
from rasterio.fill import fillnodata

from geoseg.validation.archive import Archive, Mask
from geoseg.validation.hiding import Trial

NAMES = {"geoseg": "geoseg", "gdal": "GDAL", "persistence": "persistence"}
SMOOTHINGS = (0, 20)
"""The passes of smoothing with which GDAL is tried. The better is reported."""
_MOST_SCENES = 100


def gdal_fill(image: NDArray, smoothing: int = 0) -> NDArray:
    """Fill every NaN with GDAL's inverse-distance weighting."""
    seen = np.isfinite(image)
    filled = np.where(seen, image, 0).astype(np.float32)
    return fillnodata(filled, seen.astype(np.uint8), sum(image.shape), smoothing)


def persistence(
    archive: Archive, trial: Trial, wanted: Mask, hours: float, days: float, past_only: bool
) -> NDArray:
    """Each wanted pixel's nearest clear view beyond `hours` and within `days`, or NaN if it has none."""
    later = archive.hours_from(trial.step)
    usable = np.flatnonzero((abs(later) > hours) & (abs(later) <= 24 * days) & ~(past_only & (later > 0)))
    values = np.full(wanted.shape, np.nan, trial.truth.dtype)
    for step in usable[np.lexsort((later[usable], abs(later[usable])))][:_MOST_SCENES]:
        missing = wanted & np.isnan(values)
        if not missing.any():
            break
        values[missing] = archive.read(step, trial.tile)[0][missing]
    return values
