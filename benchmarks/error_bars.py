"""Coverage of `uncertainty` alone, and the learnt noise, on synthetic truth whose noise varies threefold."""

import sys

import numpy as np
import xarray as xr

import geoseg
from benchmarks.tables import Table
from geoseg.synthetic import fractal_clouds, meander

SHAPE, SEEDS = (200, 256), range(2000, 2010)
ROWS, COLUMNS = np.indices(SHAPE)


def eddies(slope, rng):
    """A Gaussian field of unit variance whose power falls as the wavenumber to `-slope`."""
    k2 = np.add.outer(*(np.fft.fftfreq(2 * n) ** 2 for n in SHAPE)) + 200.0**-2
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=k2.shape)) * k2 ** (-slope / 4)).real[:200, :256]
    return (field - field.mean()) / field.std()


def front(rng):
    return 2.5 * np.tanh((ROWS - 100 - 25 * np.sin(COLUMNS / 30 + rng.uniform(0, 6))) / 3)


TRUTHS = {
    "Gulf Stream": lambda rng: meander(SHAPE, days=1, seed=rng.integers(10**6)).truth.values,
    "Gulf Stream, five days": lambda rng: meander(SHAPE, days=5, seed=rng.integers(10**6)).truth.values,
    "Front in weak eddies": lambda rng: (20 + front(rng) + 0.4 * eddies(3.5, rng))[None],
    "Eddies, k⁻⁴": lambda rng: (20 + 1.5 * eddies(4, rng))[None],
    "Smooth waves": lambda rng: (20 + 2 * np.sin(COLUMNS / 25 + rng.uniform(0, 6)) * np.cos(ROWS / 31))[None],
}


def trial(draw, seed):
    rng, noise = np.random.default_rng(seed), 0.1 + 0.2 * COLUMNS / SHAPE[1]
    truth = draw(rng)
    seen = ~np.array([fractal_clouds(SHAPE, 0.5, rng) for _ in truth])
    values = np.where(seen, truth + noise * rng.normal(size=truth.shape), np.nan)
    days = np.datetime64("2025-01-01", "ns") + np.arange(len(truth)).astype("m8[D]")
    coords = {"time": days, "lat": 30 + 0.04 * ROWS[:, 0], "lon": -55 + 0.04 * COLUMNS[0]}
    result = geoseg.segment(xr.DataArray(values, coords, attrs={"units": "degC"}))
    held = abs(result.estimate.values - truth) < 2 * result.uncertainty.values
    return held[seen].mean(), held[~seen].mean(), np.quantile(abs(result.observation_error / noise - 1), 0.95)


if __name__ == "__main__":
    table = Table("Truth", "Within 2σ, observed", "Filled", "Error of the learnt noise, 95th percentile")
    rows = {name: np.mean([trial(draw, seed) for seed in SEEDS], axis=0) for name, draw in TRUTHS.items()}
    for name, figures in rows.items():
        table.row(name, *(f"{figure:.1%}" for figure in figures))
    *held, noise = pooled = np.mean(list(rows.values()), axis=0)
    met = all(0.93 <= share <= 0.97 for share in held) and noise <= 0.25
    table.row("All (bounds: 93-97%, 93-97%, 25%)", *(f"{figure:.1%}" for figure in pooled), met=met)
    sys.exit(Table.missed)
