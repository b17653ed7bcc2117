"""Whether the estimator's constants owe their values to any one data set.

For each data set, every constant is chosen afresh from three values on the others alone. The error on
the one left out, with all those choices made, stands beside its error with the shipped values.
"""

from contextlib import ExitStack
from importlib import import_module
from unittest import mock

import numpy as np
import pandas as pd

import geoseg
from benchmarks.reporting import scoring
from benchmarks.tables import Table

SEEDS = range(100, 103)
CONSTANTS = {
    "scenes": {
        "level": "PLATE ROUNDNESS PLATE_GROWTH ROUNDNESS_FALL STIFFEST LOOSENING NUGGET NUGGET_FALL "
        "LEVER INHERITED ROUND NOISY",
        "steering": "FILLED_TRUST COAST DIAGONAL",
        "pyramid": "CROWDING",
        "variance": "OF_SLOPE OF_DETAIL OF_SCENE SLOPE_GROWTH DETAIL_GROWTH DETAIL_MEMORY PINNING",
        "calibration": "DOUBT",
    },
    "stacks": {
        "background": "OWN SOFTNESS DISAGREEMENT OF_SOLUTION OF_SPREAD OF_DRIFT OF_OFFSETS OF_FRONTS",
        "context": "REVERSION OF_ANOMALY",
        "glimpse": "FADE FAINTEST",
        "offsets": "REACH FRONT_DOUBT OVERLAP",
        "motion": "PERSISTENCE STILLNESS",
    },
}
RATIOS = ("LOOSENING", "_FALL", "LEVER", "_GROWTH", "FADE")  # these vary by 1.2, and the others by 2
OF_BARS = ("OF_", "SLOPE_", "DETAIL_", "PINNING", "DOUBT")  # judged by the error bars' likelihood


def losses(cases, factors):
    """For each data set, the mean log of the error, and the error bars' mean negative log-likelihood."""
    rows = []
    with ExitStack() as patches:
        for (module, name), factor in factors.items():
            home = import_module(f"geoseg.estimators.multiscale.{module}")
            patches.enter_context(mock.patch.object(home, name, getattr(home, name) * factor))
        for case in cases:
            steps = sorted(case.scored) if case.scored else ...
            times = case.shown.time.values[steps] if case.scored else None
            result = geoseg.segment(case.shown, sea=case.sea, times=times)
            truth = case.truth.values[steps]
            hidden = np.isfinite(truth) & np.isnan(case.shown.values[steps]) & case.sea.values
            error = (result.estimate.values - truth)[hidden]
            spread = np.hypot(result.uncertainty.values, result.observation_error.values)[hidden]
            surprise = np.mean(np.log(spread) + (error / spread) ** 2 / 2)
            rows.append((case.name.split()[0], np.log(np.mean(error**2)) / 2, surprise))
    return pd.DataFrame(rows, columns=["data", "error", "bars"]).groupby("data", sort=False).mean()


if __name__ == "__main__":
    table = Table(
        "Test", "Left out", "Error, chosen over shipped", "Bars' log-likelihood, chosen less shipped"
    )
    for what, modules in CONSTANTS.items():
        cases = list(scoring()["pooled_cases"](what, SEEDS))
        shipped, tried = losses(cases, {}), {}
        for key in ((module, name) for module, names in modules.items() for name in names.split()):
            step = 1.2 if key[1].endswith(RATIOS) else 2
            tried[key] = {1: shipped} | {factor: losses(cases, {key: factor}) for factor in (step, 1 / step)}
        for left in shipped.index:
            chosen = {}
            for key, results in tried.items():
                measure = "bars" if key[1].startswith(OF_BARS) else "error"
                scores = {factor: result[measure].drop(left).mean() for factor, result in results.items()}
                chosen[key] = min(scores, key=scores.get)
            change = (
                losses([c for c in cases if c.name.startswith(left)], chosen).loc[left] - shipped.loc[left]
            )
            table.row(what, left, f"{np.exp(change.error):.3f}", f"{-change.bars:+.2f}")
