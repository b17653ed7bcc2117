"""One trial from end to end: hide, fill in each way, and compare with what was hidden."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from geoseg.observations import kelvin_per_unit
from geoseg.observations.quantities import holds_sst
from geoseg.segmentation import TIME_WINDOW, chosen_method, segment
from geoseg.segmentation.schedule import window_days
from geoseg.validation import scores
from geoseg.validation.archive import Archive, Mask
from geoseg.validation.hiding import Trial
from geoseg.validation.peers import SMOOTHINGS, gdal_fill, persistence

COLD_KELVIN = 3.0
"""A pixel this much colder than 99% of its scene is unflagged cloud, and no truth to score against."""


@dataclass(frozen=True)
class Outcome:
    """A trial's sums, its counts of pixels that were left out or had no other view, and its maps."""

    sums: pd.DataFrame
    counts: dict[str, int]
    maps: xr.Dataset


def run(archive: Archive, trial: Trial, hours: float, options: dict[str, Any]) -> Outcome | None:
    """Score a trial with `segment`'s options. None if no hidden pixel can be scored."""
    window = options.get("time_window")
    days = window_days(TIME_WINDOW if window is None else window)
    result = _segmented(archive, trial, hours, days, options)
    truth = trial.truth
    shown = np.where(trial.cloud, np.nan, truth)
    estimate = archive.scored(result.estimate.values)
    covered = trial.cloud & np.isfinite(truth)
    cold = covered & _cold(truth, archive.first.sst)
    hidden = covered & ~cold & np.isfinite(estimate)
    if not hidden.any():
        return None

    fills = {f"gdal {passes}": gdal_fill(shown, passes) for passes in SMOOTHINGS}
    counts = {"cold": cold.sum(), "unfilled": (covered & ~cold & ~hidden).sum(), "unseen": 0}
    if archive.count > 1:
        last = persistence(archive, trial, hidden, hours, days or TIME_WINDOW, bool(options.get("past_only")))
        fills["persistence"] = np.where(np.isnan(last), fills[f"gdal {SMOOTHINGS[-1]}"], last)
        counts["unseen"] = np.isnan(last[hidden]).sum()
    errors = {name: fill - truth for name, fill in {"geoseg": estimate, **fills}.items()}

    grid = archive.grid.window(*trial.tile)
    spacing = grid.spacing_km()
    rows = scores.groups(truth, np.isfinite(shown), hidden, spacing, "km" if grid.georeferenced else "px")
    sums = scores.sums(errors, _spread(result, archive.logarithmic), hidden, rows, spacing)
    maps = result[["estimate", "status", "observation"]]
    maps["error"] = archive.plane, np.where(hidden, errors["geoseg"], np.nan)
    return Outcome(sums, {name: int(count) for name, count in counts.items()}, maps)


def _segmented(
    archive: Archive, trial: Trial, hours: float, days: float, options: dict[str, Any]
) -> xr.Dataset:
    """The one map of the trial's time. Only the default method uses other times."""
    method = chosen_method(options.get("method"), options.get("preset"), options.get("dim"))
    if method.uses_time and archive.clock is not None:
        scenes = archive.shown(trial.step, trial.tile, trial.cloud, hours, days)
        options = {**options, "times": [archive.clock[trial.step]]}
    else:
        scenes = archive.shown(trial.step, trial.tile, trial.cloud, hours, None)
    result = segment(scenes if len(scenes) > 1 else scenes[0], **options)
    wanted = ["estimate", "uncertainty", "observation_error", "status", "observation", "white_noise"]
    result = result[[name for name in wanted if name in result]]
    return result.isel({dim: 0 for dim in result.dims if dim not in archive.plane}).compute()


def _cold(truth: NDArray, sst: xr.DataArray) -> Mask:
    if not holds_sst("", sst.attrs):
        return np.zeros(truth.shape, bool)
    return truth < np.nanquantile(truth, 0.01) - COLD_KELVIN / kelvin_per_unit(sst)


def _spread(result: xr.Dataset, logarithmic: bool) -> NDArray:
    """The standard deviation of the estimate less a hidden observation.

    It includes the sensor's noise. The error that neighbouring pixels share is in both the estimate and the
    observation, so it cancels, and is taken out of each.
    """
    scale = result.estimate.values if logarithmic else 1
    noise = (result.observation_error.values / scale) ** 2
    known = np.isfinite(noise)
    typical = np.median(noise[known]) if known.any() else 0
    shared = np.fmax(typical - float(result.get("white_noise", np.nan)) ** 2, 0)
    variances = (result.uncertainty.values / scale) ** 2, np.where(known, noise, typical)
    # The shared part is a typical value. Where a pixel's stated error is smaller, so is its share of it.
    shared = shared * np.minimum(variances[1] / (typical or 1), 1)
    return np.sqrt(sum(np.maximum(variance - shared, 0) for variance in variances))
