"""Error and time beside pyDINEOF at its best, on the same hidden pixels of four real stacks.

    pip install pydineof==0.1.1
    python -m benchmarks.dineof [DATA] [--seeds COUNT] [--first-seed N]

The stacks and their hidden pixels come from score.py, which lies beside the folder DATA.
"""

import argparse
import io
import runpy
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pydineof
from threadpoolctl import threadpool_limits

import geoseg

# The most modes, of which DINEOF chooses by its own cross-validation, and its time filter's alpha and passes.
SETTINGS = [(3, 0.01, 3), (3, 0.3, 3), (3, 0.3, 30), (6, 0.1, 3)]
SEARCHED_SEEDS = 2  # later seeds keep the setting that did best on these
LESS_ERROR, TIMES_FASTER = 0.38, 5


def dineof(case, setting: tuple[int, float, int]) -> np.ndarray:
    """pyDINEOF takes logarithms, so it gets kelvin. It holds seconds in 16 bits, so it gets step numbers."""
    modes, alpha, passes = setting
    steps = case.shown.sizes["time"]
    modes = min(modes, steps - 7)  # it needs modes + 5 < ncv < steps
    kelvin = (case.shown + 273.15).assign_coords(time=np.arange(steps))
    with redirect_stdout(io.StringIO()):
        filled = pydineof.run_2D(
            kelvin, case.sea, nev=modes, ncv=modes + 6, alpha=alpha, numit=passes, seed=0
        )
    return filled.reindex_like(kelvin).transpose(*kelvin.dims).values - 273.15


def ours(case) -> np.ndarray:
    return geoseg.segment(case.shown, sea=case.sea).estimate.values


def timed(fill: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    start = time.process_time()
    return fill(), time.process_time() - start


def compare(case, settings: list[tuple[int, float, int]]) -> list[dict]:
    """A row for each setting. DINEOF leaves out pixels that are never seen, so neither is scored there."""
    truth = case.truth.values[case.scored]
    hidden = np.isfinite(truth) & np.isnan(case.shown.values[case.scored]) & case.sea.values
    hidden &= truth > np.nanquantile(truth, 0.01, axis=(1, 2), keepdims=True) - 3  # unflagged cloud
    scored = hidden & case.shown.notnull().any("time").values

    def error(filled: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square((filled[case.scored] - truth)[scored], dtype=float))))

    estimate, seconds = timed(partial(ours, case))
    row = {"stack": case.name, "geoseg": error(estimate), "geoseg_s": seconds}
    row["unfilled"] = 1 - scored.sum() / hidden.sum()
    fills = ((setting, *timed(partial(dineof, case, setting))) for setting in settings)
    return [row | {"setting": key, "dineof": error(fill), "dineof_s": spent} for key, fill, spent in fills]


def measure(score: dict, seeds: range) -> pd.DataFrame:
    """For each stack and seed, the row of the setting with the least error at the hidden pixels."""
    stacks, rows, best = list(score["real_stacks"]()), [], {}
    for seed in seeds:
        for case in score["stack_cases"](stacks, seed):
            if seed == seeds[0]:
                ours(case)  # compiles the kernels
            rows += [{"seed": seed, **row} for row in compare(case, best.get(case.name, SETTINGS))]
        if seed - seeds[0] + 1 == SEARCHED_SEEDS:
            errors = pd.DataFrame(rows).groupby(["stack", "setting"]).dineof.mean()
            best = {name: [setting] for name, setting in errors.groupby("stack").idxmin()}
    table = pd.DataFrame(rows)
    if table[["geoseg", "dineof"]].isna().any(axis=None):
        sys.exit("A method left some scored pixels without a value.")
    return table.loc[table.groupby(["stack", "seed"], sort=False).dineof.idxmin()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--seeds", type=int, default=SEARCHED_SEEDS)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    score = runpy.run_path(str(arguments.data.resolve().parent / "score.py"))
    with threadpool_limits(1), dask.config.set(scheduler="sync"):
        table = measure(score, range(arguments.first_seed, arguments.first_seed + arguments.seeds))

    print(
        "| Stack | geoseg, K | DINEOF, K | Less error | geoseg, s | DINEOF, s | Times faster "
        "| DINEOF leaves empty | Its modes, alpha, passes | |\n" + "| --- " * 10 + "|"
    )
    verdicts = []
    for name, rows in [*table.groupby("stack", sort=False), ("all", table)]:
        errors = np.exp(np.log(rows[["geoseg", "dineof"]]).mean())
        seconds = rows[["geoseg_s", "dineof_s"]].sum() / arguments.seeds
        less, faster = 1 - errors.geoseg / errors.dineof, seconds.dineof_s / seconds.geoseg_s
        verdicts.append(less >= LESS_ERROR and faster >= TIMES_FASTER if name == "all" else less > 0)
        settings = "" if name == "all" else " ".join(map(str, rows.setting.unique()))
        print(
            f"| {name} | {errors.geoseg:.3f} | {errors.dineof:.3f} | {less:.1%} | {seconds.geoseg_s:.2f} "
            f"| {seconds.dineof_s:.2f} | {faster:.1f} | {rows.unfilled.mean():.1%} | {settings} "
            f"| {'met' if verdicts[-1] else 'MISSED'} |"
        )
    print(f"\nTargets: less error on each; over all, {LESS_ERROR:.0%} less and {TIMES_FASTER} times as fast.")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
