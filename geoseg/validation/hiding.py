"""Which scenes are tested, and under which skies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.synthetic import fractal_clouds
from geoseg.validation.archive import Archive, Mask, Tile

LEAST_PIXELS = 50
_LOOKS = 4  # scenes compared in each part of the data, or up to ten times as many if none is usable
_DONORS = 16
_SHIFTS = 40
_LEAST_CLOUD = 0.05  # below this share of the sea, gaps are as likely to be a mismatched coast as cloud


@dataclass(frozen=True)
class Sky:
    """A kind of day.

    Attributes
    ----------
    share : (float, float)
        The least and the most of a scene's clear pixels that are hidden.
    stay : (float, float)
        The least and the most hours, on either side, for which they are hidden.
    needs : float, optional
        The sky is a test of the use of time, and needs a scene that it leaves alone within so many hours.
    past_only : bool
        No later scene may be used.
    """

    name: str
    meaning: str
    share: tuple[float, float]
    stay: tuple[float, float] = (0, np.inf)
    needs: float | None = None
    past_only: bool = False

    def suits(self, cloud: Mask, seen: Mask) -> bool:
        """Whether `cloud` hides the right share of the pixels `seen`."""
        return self.share[0] <= _share(cloud, seen) <= self.share[1]


SKIES = {
    sky.name: sky
    for sky in (
        Sky("partly", "20-70% is hidden", (0.2, 0.7)),
        Sky("spell", "50-95% is hidden for three days", (0.5, 0.95), stay=(36, np.inf), needs=96),
        Sky("overcast", "90% or more is hidden, but not all", (0.9, 0.9999)),
        Sky("blank", "all is hidden", (1, 1), needs=96),
        Sky("between", "the scene alone is withheld, and another is within 12 hours", (1, 1), (0, 0), 12),
        Sky("forecast", "all is hidden, and so is everything later", (1, 1), needs=96, past_only=True),
    )
}
PARTLY = SKIES["partly"]


@dataclass(frozen=True)
class Trial:
    """One tile of one scene, and the cloud that is laid over it for `hours` either side.

    Attributes
    ----------
    truth : ndarray
        The observations before any is hidden.
    kind : {"borrowed", "piled", "shifted", "synthetic", "total"}
        Whether the cloud is that of the scene `donor`, that of several, the scene's own, or made up.
    past_only : bool
        No later scene is shown.
    """

    step: int
    tile: Tile
    truth: NDArray
    sky: Sky
    hours: float
    past_only: bool
    cloud: Mask
    kind: str
    donor: int | None = None


@dataclass(frozen=True)
class Design:
    """What is to be tried.

    Attributes
    ----------
    hours : float
        How long a cloud stays, on either side, unless its sky says otherwise.
    window : float
        The days on either side from which the method uses scenes.
    """

    skies: Sequence[Sky]
    samples: int
    seed: int
    hours: float
    window: float
    past_only: bool = False


def trials(archive: Archive, steps: NDArray, design: Design) -> Iterator[list[Trial]]:
    """For each sample of the scenes `steps`, a trial under each sky that the data allow.

    A tile that comes up again gets other clouds. A sky's clouds do not depend on which other skies are tried.
    """
    rng = np.random.default_rng(design.seed)
    lent: dict[tuple[int, int, str], set[int | None]] = {}
    sampled = islice(cycle(_clearest(archive, steps, design.samples, rng)), design.samples)
    for sample, (step, number) in enumerate(sampled):
        tile, later = archive.tiles[number], archive.hours_from(step)
        donors = rng.permutation(np.flatnonzero(abs(later) > design.hours))[:_DONORS].tolist()
        clouds, drawn = _Clouds(archive, step, tile), []
        for sky in design.skies:
            hours, past_only = float(np.clip(design.hours, *sky.stay)), design.past_only or sky.past_only
            apart = abs(later[later < 0] if past_only else later)
            if sky.needs and not ((apart > hours) & (apart <= min(sky.needs, 24 * design.window))).any():
                continue
            used = lent.setdefault((step, number, sky.name), set())
            if used and sky.share[0] == 1:  # it would be the same trial again
                continue
            chance = np.random.default_rng([design.seed, sample, list(SKIES).index(sky.name)])
            if found := clouds.draw(sky, [donor for donor in donors if donor not in used], chance):
                drawn.append(Trial(step, tile, clouds.truth, sky, hours, past_only, *found))
                used.add(drawn[-1].donor)
            elif sky is PARTLY:
                raise GeosegError(
                    "the clear pixels lie too close together to hide only some. Choose a larger box."
                )
        yield drawn


class _Clouds:
    """The clouds that can be laid over one tile of one scene."""

    def __init__(self, archive: Archive, step: int, tile: Tile) -> None:
        self.archive, self.tile = archive, tile
        self.truth, self.water = archive.read(step, tile)
        self.seen = np.isfinite(self.truth)
        self.borrowed: dict[int, Mask] = {}

    def draw(
        self, sky: Sky, donors: list[int], rng: np.random.Generator
    ) -> tuple[Mask, str, int | None] | None:
        """The most real cloud that suits `sky`, with its kind and its donor."""
        if sky.share[0] == 1:
            return np.ones_like(self.seen), "total", None
        for donor in donors:
            if sky.suits(self._of(donor), self.seen):
                return self._of(donor), "borrowed", donor
        # A gap that every scene has is land or the edge of the sensor's view, and no cloud.
        lasting = np.logical_and.reduce([self._of(donor) for donor in donors]) if donors else False
        gaps = self.water & ~self.seen & np.logical_not(lasting)
        shifts = _SHIFTS * (gaps.sum() >= _LEAST_CLOUD * self.water.sum())
        sources = {
            "piled": (self._of(donor) for donor in rng.permutation(donors).tolist()),
            "shifted": (np.roll(gaps, tuple(rng.integers(gaps.shape)), (0, 1)) for _ in range(shifts)),
            "synthetic": (fractal_clouds(gaps.shape, sum(sky.share) / 2, rng) for _ in range(_SHIFTS)),
        }
        for kind, clouds in sources.items():
            if (cloud := self._piled(clouds, sky)) is not None:
                return cloud, kind, None
        return None

    def _of(self, donor: int) -> Mask:
        if donor not in self.borrowed:
            values, water = self.archive.read(donor, self.tile)
            self.borrowed[donor] = water & np.isnan(values)
        return self.borrowed[donor]

    def _piled(self, clouds: Iterable[Mask], sky: Sky) -> Mask | None:
        """Lay clouds over one another until they hide enough, passing over any that would hide too much."""
        pile = np.zeros_like(self.seen)
        for cloud in clouds:
            if sky.suits(more := pile | cloud, self.seen):
                return more
            if _share(more, self.seen) < sky.share[0]:
                pile = more
        return None


def _clearest(
    archive: Archive, steps: NDArray, count: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Cut the scenes' tiles into `count` runs, and take the clearest of a few from each."""
    tiles = len(archive.tiles)
    edges = np.unique(np.linspace(0, steps.size * tiles, count + 1).astype(int))
    best = []
    for start, size in zip(edges, np.diff(edges), strict=False):
        looked: list[tuple[int, int, int]] = []
        for index in start + rng.choice(size, min(size, 10 * _LOOKS), replace=False):
            step, number = int(steps[index // tiles]), int(index % tiles)
            clear = np.isfinite(archive.read(step, archive.tiles[number])[0]).sum()
            looked.append((int(clear), step, number))
            if len(looked) >= _LOOKS and max(looked)[0] >= LEAST_PIXELS:
                break
        best.append(max(looked))
    most = max(best)[0]
    if most < LEAST_PIXELS:
        raise GeosegError(
            f"the clearest scene sampled has {most} clear sea pixels, and {LEAST_PIXELS} are needed. "
            "Choose a clearer box or period."
        )
    return [(step, number) for clear, step, number in best if clear >= max(most / 10, LEAST_PIXELS)]


def _share(cloud: Mask, seen: Mask) -> float:
    return np.count_nonzero(cloud & seen) / np.count_nonzero(seen)
