"""Which scenes are tested, and under which clouds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.synthetic import fractal_clouds
from geoseg.validation.archive import Archive, Mask, Tile

SHARE = (0.2, 0.7)
"""The least and the most of a scene's clear pixels that a cloud may hide."""
LEAST_PIXELS = 50
_LOOKS = 4  # scenes compared in each part of the data, or up to ten times as many if none is usable
_DONORS = 16
_SHIFTS = 40
_LEAST_CLOUD = 0.05  # below this share of the sea, gaps are as likely to be a mismatched coast as cloud


@dataclass(frozen=True)
class Trial:
    """One tile of one scene, and the cloud that is laid over it.

    Attributes
    ----------
    truth : ndarray
        The observations before any is hidden.
    kind : {"borrowed", "shifted", "synthetic"}
        Whether the cloud is that of the scene `donor`, the scene's own, or made up.
    """

    step: int
    tile: Tile
    truth: NDArray
    cloud: Mask
    kind: str
    donor: int | None = None


def trials(
    archive: Archive, steps: NDArray, count: int, hours: float, rng: np.random.Generator
) -> Iterator[Trial]:
    """Draw `count` trials from the scenes `steps`. A tile that comes up again gets another cloud."""
    lent: set[tuple[int, int, int]] = set()
    for step, number in islice(cycle(_clearest(archive, steps, count, rng)), count):
        tile = archive.tiles[number]
        truth, water = archive.read(step, tile)
        seen = np.isfinite(truth)
        distant = np.flatnonzero(abs(archive.hours_from(step)) > hours)
        others = [k for k in rng.permutation(distant)[:_DONORS].tolist() if (step, number, k) not in lent]
        # A gap that every scene has is land or the edge of the sensor's view, and no cloud.
        passing = np.full(seen.shape, not others) | seen
        for donor in others:
            values, open_water = archive.read(donor, tile)
            passing |= np.isfinite(values)
            if _suits(cloud := open_water & np.isnan(values), seen):
                lent.add((step, number, donor))
                yield Trial(step, tile, truth, cloud, "borrowed", donor)
                break
        else:
            gaps = water & passing & ~seen
            moved = _shifted(gaps, seen, rng) if gaps.sum() >= _LEAST_CLOUD * water.sum() else None
            if moved is not None:
                yield Trial(step, tile, truth, moved, "shifted")
            else:
                yield Trial(step, tile, truth, _synthetic(seen, rng), "synthetic")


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


def _suits(cloud: Mask, seen: Mask) -> bool:
    return SHARE[0] <= _share(cloud, seen) <= SHARE[1]


def _shifted(gaps: Mask, seen: Mask, rng: np.random.Generator) -> Mask | None:
    """A scene's own gaps, moved and wrapped round. Scant cloud is laid several times over."""
    cloud = np.zeros_like(gaps)
    for _ in range(_SHIFTS):
        more = cloud | np.roll(gaps, tuple(rng.integers(gaps.shape)), (0, 1))
        if _suits(more, seen):
            return more
        if _share(more, seen) < SHARE[0]:
            cloud = more
    return None


def _synthetic(seen: Mask, rng: np.random.Generator) -> Mask:
    clouds = (fractal_clouds(seen.shape, 0.45, rng) for _ in range(_SHIFTS))
    for cloud in clouds:
        if _suits(cloud, seen):
            return cloud
    raise GeosegError("the clear pixels lie too close together to hide only some. Choose a larger box.")
