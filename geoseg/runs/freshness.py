"""How much of a finished map's sea was seen, and when. That decides whether its input was fresh."""

from typing import Any

import dask
import numpy as np
import xarray as xr

from geoseg.status import Status

_SIDE = 256  # a larger map is sampled


def survey(result: xr.Dataset, days: float) -> dict[str, Any]:
    """The notes that a run keeps of one map.

    Returns
    -------
    dict
        ``seen_share`` of the open water was seen within ``seen_days`` of the map's time. Half was seen within
        ``median_age_days``, which is None if most was never seen. ``range`` holds the middle 98% of the
        estimate, or of its base-10 logarithm if ``log``.
    """
    fields = {
        name: result.variables[name] for name in ("estimate", "status", "observation_age") if name in result
    }
    thinning = tuple(slice(None, None, -(-size // _SIDE)) for size in fields["estimate"].shape)
    samples = [field.data[thinning] for field in fields.values()]
    if fields["estimate"].chunks:
        samples = list(dask.compute(*samples, scheduler="synchronous"))
    values, status, *ages = samples
    age = ages[0] if ages else np.where(status, np.nan, 0)
    age = np.where(np.isnan(age), np.inf, age)[(status != Status.LAND) & (status != Status.ICE)]
    median = np.sort(age)[(age.size - 1) // 2] if age.size else np.inf
    log = fields["estimate"].attrs.get("scale") == "log"
    values = np.log10(values[values > 0]) if log else values[np.isfinite(values)]
    return {
        "seen_share": round(float(np.mean(age <= days)), 3) if age.size else 0.0,
        "seen_days": days,
        "median_age_days": round(float(median), 3) if np.isfinite(median) else None,
        "range": np.sort(values)[[values.size // 100, -1 - values.size // 100]].tolist()
        if values.size
        else None,
        "log": log,
    }


def input_state(planned: str, notes: dict[str, Any], days: float) -> str:
    """A map is stale, though some scene be fresh, if most of its sea was not seen within `days`."""
    median = notes.get("median_age_days", 0)
    return "stale" if planned == "fresh" and (median is None or median > days) else planned


def in_words(notes: dict[str, Any]) -> str:
    """How much was seen and when, from a map's notes."""
    if notes["input"] == "missing":
        return "no clear input"
    if "seen_share" not in notes:  # the state of version 0.1.0 knows only this
        return f"nearest clear scene {notes['age_days']:.1f} days off"
    days = notes["seen_days"]
    return f"{notes['seen_share']:.0%} of the sea seen within {days:g} day{'s' * (days != 1)}"
