"""Which scenes each output time is made from. Only the time coordinates decide."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.times import duration, instant, is_step

TIME_WINDOW = 7.0
"""The days on either side of an output from which scenes are used."""
MOST_SCENES = 24
"""The most scenes of one sensor in an output's window. Beyond it, they are thinned more with age."""
_REACH = 0.5  # days within which a scene can count as an observation of another time
_MOST_OUTPUTS = 10**6
_DAY = np.timedelta64(86400 * 10**9, "ns")

Times = NDArray[np.datetime64]


@dataclass(frozen=True)
class SceneUse:
    """One scene's part in an output: `days` later than it, and its `own` observation or only background."""

    sensor: int
    step: int
    days: float
    own: bool


@dataclass(frozen=True)
class Window:
    """An output's scenes, and its time in days since 1970 if it has one.

    `surface` is the scene that says where land and ice are. It is in the window if any is.
    """

    surface: tuple[int, int]
    uses: tuple[SceneUse, ...]
    time: float | None = None


def epoch_days(time: np.datetime64) -> float:
    """The days since 1970."""
    return float(time.astype("M8[ns]").astype(np.int64) / _DAY.astype(np.int64))


def window_days(window: Any) -> float:
    """The window as a number of days, from a number, a duration such as "36h", or False."""
    try:
        days = float(window if isinstance(window, Real | np.bool_) else duration(window) / _DAY)
    except (TypeError, ValueError):
        days = np.nan
    if window is True or not 0 <= days < np.inf:
        raise GeosegError(f"the time window is {window!r}. Give it in days, or 0 to solve each time alone.")
    return days


def input_span(window: float, past_only: bool, as_given: bool, period: float = 0) -> tuple[float, float]:
    """The days before and after an output from which it may use scenes. No other scene can change it.

    Parameters
    ----------
    window : float
        The time window, in days.
    past_only : bool
    as_given : bool
        Whether each output is one scene of the only sensor. If not, a scene within twelve hours is a view
        of a time that has none, whatever the window.
    period : float
        The days that a mean is over. Its time is their middle or, with `past_only`, their end.
    """
    days = window if as_given else max(window, _REACH)
    return (days + period, 0.0) if past_only else (days + period / 2, days + period / 2)


def scene_times(clocks: list[Times], sharp: list[bool], window: float) -> Times:
    """The sharp sensors' times, and those of any other scene that no map of theirs would use."""
    times = np.unique(np.concatenate([clock for clock, keep in zip(clocks, sharp, strict=True) if keep]))
    others, reach = np.concatenate(clocks), _DAY * min(max(window, _REACH), 36500)
    unused = times.searchsorted(others - reach) == times.searchsorted(others + reach, "right")
    return np.union1d(times, others[unused])


def output_times(times: Any, seen: Times, past_only: bool) -> Times:
    """The times asked for. A step such as "1D" gives the middle of each period, or its end if `past_only`."""
    try:
        if is_step(times):
            step = pd.Timedelta(duration(times))
            if not step > pd.Timedelta(0) or np.ptp(seen) / step > _MOST_OUTPUTS:
                raise ValueError
            first, last = (pd.Timestamp(end) for end in (seen.min(), seen.max()))
            ends = [end.ceil(step) if past_only else end.floor(step) + step / 2 for end in (first, last)]
            chosen = pd.date_range(*ends, freq=step)
        else:
            chosen = pd.DatetimeIndex([instant(time) for time in np.atleast_1d(times)])
        if chosen.hasnans or chosen.empty:
            raise ValueError
    except (TypeError, ValueError):
        raise GeosegError(
            f"cannot read the times {times!r}. "
            "Give a step such as '1D' or '6h', or dates such as '2026-04-01T12:00'."
        ) from None
    return chosen.values.astype("M8[ns]")


def plan(
    outputs: Times, clocks: list[Times], sharp: list[bool], window: float, past_only: bool, as_given: bool
) -> list[Window]:
    """Choose each output's scenes from the sensors' `clocks`.

    Sharp sensors' scenes of that very time are its own or, failing any, those within twelve hours; so are
    other sensors' within twelve hours. With `as_given`, output k is the only sensor's scene k.
    """
    orders = [np.argsort(clock, kind="stable") for clock in clocks]
    rising = [clock[order] for clock, order in zip(clocks, orders, strict=True)]
    before, after = (_DAY * min(days, 36500) for days in input_span(window, past_only, as_given))
    windows = []
    for number, time in enumerate(outputs):
        near = []
        for clock, order in zip(rising, orders, strict=True):
            first, last = (
                clock.searchsorted(time - before),
                clock.searchsorted(time + after, "right"),
            )
            near.append((order[first:last], (clock[first:last] - time) / _DAY))
        now = any(is_sharp and (days == 0).any() for is_sharp, (_, days) in zip(sharp, near, strict=True))
        uses: list[SceneUse] = []
        for sensor, (steps, days) in enumerate(near):
            own = steps == number if as_given else abs(days) <= (0 if now and sharp[sensor] else _REACH)
            others = np.flatnonzero(~own & (abs(days) <= window) & (window > 0))
            for k in (*np.flatnonzero(own), *others[_thinned(days[others])]):
                uses.append(SceneUse(sensor, int(steps[k]), float(days[k]), bool(own[k])))
        uses.sort(key=lambda use: (not sharp[use.sensor], not use.own, abs(use.days), use.sensor, use.days))
        surface = (uses[0].sensor, uses[0].step) if uses else (0, int(abs(clocks[0] - time).argmin()))
        windows.append(Window(surface, tuple(uses), epoch_days(time)))
    return windows


def _thinned(days: NDArray[np.float64]) -> NDArray[np.intp]:
    """Up to `MOST_SCENES` of some rising times, spread evenly in the logarithm of their distance from 0."""
    kept = np.arange(len(days))
    if len(days) > MOST_SCENES:
        place = np.sign(days) * np.log1p(abs(days) * 24)
        apart = abs(place)
        for count in range(MOST_SCENES):
            kept[count] = apart.argmax() if count else apart.argmin()
            apart = np.minimum(apart, abs(place - place[kept[count]]))
    return np.unique(kept[:MOST_SCENES])
