"""The test inputs. The papers' figures are not to hand, so these were fixed before anything was tuned."""

import zlib
from pathlib import Path

import numpy as np

EDGE = 99  # both signals have their edge between this sample and the next
TRUE_EDGE = 0.95 * np.exp(-np.abs(np.arange(199) - EDGE) / 5)
STEP = np.repeat([0.0, 1.0], 100)


def model_signals(runs: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Signals drawn from equations 13 and 14 with λ = r = 1 and the exponential edge: truth and data."""
    steps = rng.normal(size=(runs, TRUE_EDGE.size)) / (1 - TRUE_EDGE)
    truth = np.pad(steps.cumsum(1), ((0, 0), (1, 0)))
    return truth, truth + rng.normal(size=truth.shape)


def shapes(side: int = 256, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A disc and a wavy front of height 1 on a gentle slope: regions, truth, and data with noise of 0.2."""
    y, x = np.mgrid[:side, :side] / side
    regions = (np.hypot(y - 0.3, x - 0.35) < 0.18) + 2 * (y > 0.7 + 0.08 * np.sin(9 * x))
    truth = (regions > 0) + 0.5 * x
    return regions, truth, truth + np.random.default_rng(seed).normal(0, 0.2, truth.shape)


def three_classes(side: int = 256, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Upright bands of mean 50, 100 and 150 and variance 225, crossed by two rows of the last class.

    Returns the classes, the part of the strip that lies in the other two, and the image. With odd seeds
    the strip straddles two rows of the Haar pyramid.
    """
    bands = np.tile(np.arange(side) * 3 // side, (side, 1))
    truth, top = bands.copy(), side // 2 + seed % 2
    truth[top : top + 2] = 2
    return truth, truth != bands, np.random.default_rng(seed).normal(50 + 50 * truth, 15)


def brain(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """BrainWeb's T1 volume, and its truth: 0 outside the brain, then fluid, grey and white matter."""

    def read(name: str) -> np.ndarray:
        packed = (data / "brain" / f"{name}.rawb.gz").read_bytes()
        raw = zlib.decompressobj(wbits=31).decompress(packed)  # the mask has stray bytes after its end
        return np.frombuffer(raw, np.uint8).reshape(91, 109, 91)

    tissue = 1 + np.argmax([read("csf"), read("gm"), read("wm")], axis=0)
    return read("t1").astype(float), np.where(read("mask") > 0, tissue, 0)


def boundary(regions: np.ndarray) -> np.ndarray:
    """The pixels whose next neighbour along either axis is in another region."""
    down, across = (np.diff(regions, axis=axis, append=regions.take([-1], axis)) != 0 for axis in (0, 1))
    return down | across
