"""A recipe's period, and the times of its maps. Times are whole seconds from 1970, in UTC."""

import math
from collections.abc import Collection
from datetime import time
from typing import Any, Self

import pandas as pd
from pydantic import Field, ValidationInfo, field_validator, model_validator

from geoseg.errors import GeosegError
from geoseg.runs.summary import DAY
from geoseg.times import duration, instant
from geoseg.yamlfiles import Section

MOST_MAPS = 1_000_000


class PeriodSection(Section):
    """Which maps to make: by default, one for each time at which there is a scene."""

    start: int | None = Field(
        default=None, description="The first date, with the year first or the month by name."
    )
    end: int | None = Field(default=None, description="The last date. 2020 includes all of that year.")
    last_days: float | None = Field(
        default=None,
        gt=0,
        le=36500,
        description="In place of `start`: this many days up to now, or up to `end`.",
    )
    every: int | None = Field(
        default=None, description="The step between maps, such as '1 day' or '6 hours'."
    )
    at: time | None = Field(
        default=None,
        description="The hour that the steps fall on. By default 12:00 for whole days, and else 00:00.",
    )

    @field_validator("start", "end", mode="before")
    @classmethod
    def _date(cls, value: Any, place: ValidationInfo) -> int | None:
        """A date stands for the whole of its last unit, so a period that ends in 2020 includes that year."""
        if value is None:
            return None
        return int(instant(value, last=place.field_name == "end").astype("M8[s]").astype(int))

    @field_validator("every", mode="before")
    @classmethod
    def _step(cls, value: Any) -> int | None:
        if value is None:
            return None
        if (seconds := pd.Timedelta(duration(value)).total_seconds()) < 60:
            raise ValueError(f"{value!r} is not a step in time. Write it like '1 day' or '6 hours'")
        return round(seconds)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.start is not None and self.last_days:
            raise ValueError("give either start or last_days")
        if self.start is not None and self.end is not None and self.start > self.end:
            raise ValueError("the end is before the start. Swap them")
        if self.at is not None and not self.every:
            raise ValueError("'at' is the hour of regular maps. Add 'every: 1 day'")
        return self

    def bounds(self, now: float) -> tuple[float, float]:
        """The first and last times allowed, which are infinite where the recipe gives none."""
        end = (now if self.last_days else math.inf) if self.end is None else self.end
        if self.last_days:
            return end - self.last_days * DAY + 1, end
        return -math.inf if self.start is None else self.start, end

    def times(self, scenes: Collection[int], now: float) -> list[int]:
        """The times of the maps. Regular ones stay put when the period moves, and are never ahead of now."""
        first, last = self.bounds(now)
        if not self.every or not (scenes or math.isfinite(last - first)):
            return sorted({time for time in scenes if first <= time <= last})
        first = first if math.isfinite(first) else min(scenes) - self.every // 2 + 1
        last = min(last, now) if math.isfinite(last) else max(scenes) + self.every // 2
        at = self.at or time(12 if self.every % DAY == 0 else 0)
        offset = int(pd.Timestamp(f"1970-01-01T{at.isoformat()}").timestamp())
        times = range(
            math.ceil((first - offset) / self.every) * self.every + offset, int(last) + 1, self.every
        )
        if len(times) > MOST_MAPS:
            raise GeosegError(f"the period has {len(times):,} maps. Split it into runs of {MOST_MAPS:,}.")
        return list(times)
