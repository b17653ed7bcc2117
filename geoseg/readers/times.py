"""When a file was observed, and which period a user asks for. All times are UTC."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.observations.calendars import EARLIEST, LATEST, counts_time, decoded_times

Period = tuple[np.datetime64, np.datetime64]

DATE_ATTRIBUTES = ("time", "datetime", "date", "acquisition_time", "acquisition_date", "start_time")

_ISO = re.compile(r"(\d{4}(-\d\d?(-\d\d?([T ]\d\d(:\d\d){0,2}(\.\d+)?)?)?)?|\d{8}(T\d{2,6})?)(Z|\+00:?00)?")
_YEAR = r"(?<!\d)((?:19[7-9]|20\d)\d)"
_CLOCK = r"(?:[T_. -]?([01]\d|2[0-3])(?:[:_-]?([0-5]\d)(?:[:_-]?([0-5]\d))?)?)?"
_DAY_IN_NAME = re.compile(_YEAR + r"([-_.]?)(\d\d)\2(\d\d)" + _CLOCK + r"(?!\d|km|deg)")
_ORDINAL_IN_NAME = re.compile(_YEAR + r"[._]?(\d{3})" + _CLOCK + r"\d?(?!\d)")
_MONTH_IN_NAME = re.compile(_YEAR + r"[-_.]?(\d\d)(?![-_.]?\d)")


def period(time: Any) -> Period:
    """The first and last instants of a period.

    Give a date, ``"START/END"``, a pair or a slice. Either end may be left out. Text stands for the whole
    of its last unit, so ``"2024-05"`` is a month and ``"2024-05-01/2024-05-10"`` is ten days.
    """
    if isinstance(time, slice):
        ends = [time.start, time.stop]
    elif isinstance(time, str):
        ends = [end.strip() for end in re.split(r"[/,]", time)]
    else:
        ends = list(time) if isinstance(time, tuple | list) else [time]
    try:
        if len(ends) > 2:
            raise ValueError
        start, end = _instant(ends[0], last=False), _instant(ends[-1], last=True)
    except (ValueError, TypeError, IndexError):
        raise GeosegError(
            f"cannot read the time {time!r}. Write it in UTC, as 2024-05-01 or 2024-05-01T06/2024-05-10."
        ) from None
    if end < start:
        raise GeosegError(f"the period {time!r} ends before it starts. Give the earlier time first.")
    return start, end


def _instant(time: Any, last: bool) -> np.datetime64:
    if time is None or (isinstance(time, str) and time in ("", "..")):
        return LATEST if last else EARLIEST
    if not isinstance(time, datetime):
        text = str(time)  # a date, or a datetime64 to its own precision
        if not _ISO.fullmatch(text):
            raise ValueError(text)
        span = pd.Period(re.sub(r"(Z|\+00:?00)$", "", text))
        time = span.end_time if last else span.start_time
    return pd.to_datetime(time, utc=True).tz_localize(None).as_unit("ns").to_datetime64()


def as_time(text: Any) -> np.datetime64 | None:
    """A time from an attribute or a tag, if it starts with the year."""
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", str(text).strip())
    if not re.match(r"\d{4}[-/]?\d\d[-/]?\d\d", text):
        return None
    time = pd.to_datetime(text, utc=True, errors="coerce")
    return None if pd.isna(time) or not 1678 < time.year < 2262 else _instant(time, last=False)


def time_in_name(name: str) -> np.datetime64 | None:
    """The first date in a file's name, written year first or with the day of the year."""
    for pattern in (_DAY_IN_NAME, _ORDINAL_IN_NAME, _MONTH_IN_NAME):
        for match in pattern.finditer(name):
            with suppress(ValueError):
                year, *rest = (int(part or 0) for part in match.groups() if part is None or part.isdigit())
                if pattern is _ORDINAL_IN_NAME:
                    date = datetime(year, 1, 1) + timedelta(rest[0] - 1)
                    if date.year != year:
                        continue
                    rest[:1] = date.month, date.day
                return np.datetime64(datetime(year, *[*rest, 1][: max(len(rest), 2)]), "ns")  # type: ignore
    return None


def file_times(header: xr.Dataset, field: xr.Variable, label: str) -> tuple[Any, NDArray | None]:
    """The field's time axis, if it has one, and its times: from a variable, an attribute or the name."""
    clocks = {name: v for name, v in header.coords.variables.items() if v.dtype.kind == "M" or counts_time(v)}
    for name in sorted(clocks, key=lambda name: (name not in field.dims, name not in ("time", "t"))):
        clock = clocks[name]
        on_axis = clock.ndim == 1 and clock.dims[0] in field.dims
        if on_axis and (clock.dims[0] not in field.dims[-2:] or name == clock.dims[0]):
            return clock.dims[0], decoded_times(clock, label)
        if clock.size == 1:
            return None, decoded_times(clock, label)
    attrs = {str(key).lower(): value for key, value in header.attrs.items()}
    start, end = (as_time(attrs.get(f"time_coverage_{side}")) for side in ("start", "end"))
    if start is not None and end is not None:
        start = (start + (end - start) // 2).astype("M8[s]")
    # A TIFF's own date is usually that of its making, so it comes last.
    guesses = [start, *(as_time(attrs.get(key)) for key in DATE_ATTRIBUTES), time_in_name(label)]
    time = next(
        (time for time in [*guesses, as_time(attrs.get("tifftag_datetime"))] if time is not None), None
    )
    return None, None if time is None else np.array([time], "M8[ns]")
