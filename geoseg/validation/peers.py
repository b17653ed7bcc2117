"""The simple ways to fill a gap, which geoseg is scored beside."""

import numpy as np
from numpy.typing import NDArray
from rasterio.fill import fillnodata

from geoseg.validation.archive import Archive
from geoseg.validation.hiding import Trial

NAMES = {"geoseg": "geoseg", "gdal": "GDAL", "persistence": "persistence"}
SMOOTHINGS = (0, 20)
"""The passes of smoothing with which GDAL is tried. The better is reported."""
_MOST_SCENES = 100


def gdal_fill(image: NDArray, smoothing: int = 0) -> NDArray:
    """Fill every NaN with GDAL's inverse-distance weighting."""
    seen = np.isfinite(image)
    filled = np.where(seen, image, 0).astype(np.float32)
    # Its time grows with the distance that it may search, and the diagonal reaches every pixel.
    return fillnodata(filled, seen.astype(np.uint8), np.hypot(*image.shape) + 1, smoothing)


class NearestViews:
    """Each pixel's last clear view before a trial's scene and its first after, of those that are shown.

    Attributes
    ----------
    values, hours : ndarray, (2, rows, columns)
        What was seen, or NaN, and how long before or after, or infinity. Only scenes within `days` count.
    """

    def __init__(self, archive: Archive, trial: Trial, days: float) -> None:
        self.values = np.full((2, *trial.truth.shape), np.nan, trial.truth.dtype)
        self.hours = np.full_like(self.values, np.inf)
        later = archive.hours_from(trial.step)
        for side, apart in enumerate([-later] if trial.past_only else [-later, later]):
            usable, wanted = np.flatnonzero((apart > 0) & (apart <= 24 * days)), np.isfinite(trial.truth)
            for step in usable[apart[usable].argsort(kind="stable")][:_MOST_SCENES]:
                if not wanted.any():
                    break
                view = archive.read(step, trial.tile)[0]
                found = wanted & np.isfinite(view) & ~(trial.cloud & (apart[step] <= trial.hours))
                self.values[side][found], self.hours[side][found] = view[found], apart[step]
                wanted &= ~found

    def persistence(self) -> NDArray:
        """The nearer of the two, or NaN."""
        return np.where(self.hours[0] <= self.hours[1], self.values[0], self.values[1])

    def interpolated(self) -> NDArray:
        """The straight line in time between the two, or the only one, or NaN."""
        with np.errstate(invalid="ignore"):
            return np.nansum(self.values / self.hours, 0) / (1 / self.hours).sum(0)


def plain_fills(shown: NDArray, views: NearestViews) -> list[NDArray]:
    """What ten lines of code can do.

    That is GDAL's fill, interpolation in time, and the latter plus GDAL's fill of the scene's departure from
    it, or those of the three that have something to work from.
    """
    fills = [gdal_fill(shown)] if np.isfinite(shown).any() else []
    if np.isfinite(in_time := views.interpolated()).any():
        in_time = gdal_fill(in_time)
        fills += [in_time, in_time + gdal_fill(shown - in_time)] if fills else [in_time]
    return fills
