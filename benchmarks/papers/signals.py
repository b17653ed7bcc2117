"""Schneider et al., section IV: the 1-D examples and the Monte Carlo study."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers.inputs import EDGE, STEP, TRUE_EDGE, model_signals
from benchmarks.papers.report import rms
from geoseg.estimators.published import PRESETS, Chain, alternate

RUNS = 100


def segmented(data, p):
    return alternate(data[:, None], p.noise_variance, True, p.smoothness, Chain(p))


def run(report):
    truth, data = model_signals(RUNS, np.random.default_rng(0))
    steps = STEP + np.random.default_rng(0).normal(0, 0.2, (RUNS, STEP.size))
    cases = {
        "signal": (truth, data, segmented(data, PRESETS["signal"])),
        "step": (np.tile(STEP, (RUNS, 1)), steps, segmented(steps, PRESETS["step"])),
        "step, b = 20": (STEP, steps, segmented(steps, replace(PRESETS["step"], edge_cost=20))),
    }
    rows = []
    for name, (true, _, found) in cases.items():
        errors = np.sqrt(np.mean((found.field[:, 0] - true) ** 2, axis=1))
        miss = np.abs(found.edge[:, 0].argmax(1) - EDGE)
        iterations = int(np.median(np.isfinite(found.functional).sum(0)))
        rows.append(
            [name, rms(errors), (miss == 0).sum(), (miss <= 2).sum(), iterations, found.clipped.sum()]
        )
        if name == "step":
            measured = f"{rms(errors):.3f}; below in {(errors < 0.04).sum()} runs of {RUNS}"
            report.target("Unit step: RMS error below 0.04", measured, rms(errors) < 0.04)
            report.target(
                "Unit step: the edge peaks at the step", f"{(miss == 0).sum()} runs", np.median(miss) == 0
            )
    header = ["Input", "RMS error", "Peak at the edge", "Within 2", "Median iterations", "Clipped"]
    report.table(f"One dimension, {RUNS} runs", header, rows)

    figure = Figure((14, 5.5), layout="constrained")
    for axes, name in zip(figure.subplots(2, 4), cases, strict=False):
        true, noisy, found = cases[name]
        axes[0].plot(noisy[0], ".", color="0.7", label="data")
        axes[0].plot(true[0], "k:", label="truth")
        layers = found.field, found.field_variance, found.edge, found.edge_variance
        for ax, layer, title in zip(
            axes, layers, ("estimate", "its variance", "edge", "its variance"), strict=True
        ):
            ax.plot(layer[0, 0])
            ax.set_title(f"{name}: {title}")
        axes[0].legend()
    report.save(figure, "signals")
    monte_carlo(report, *cases["signal"])


def monte_carlo(report, truth, data, found):
    ones = np.ones((1, 1, truth.shape[1]))
    known = np.append(TRUE_EDGE, 0).reshape(ones.shape)
    oracle = Chain(PRESETS["signal"]).field(ones, ones, ones > 0, ones, known)[1]()[0, 0]
    error, edge_error = found.field[:, 0] - truth, found.edge[:, 0, :-1] - TRUE_EDGE
    real, predicted = (error**2).mean(0), found.field_variance[:, 0].mean(0)
    edge_variance = found.edge_variance[:, 0, :-1].mean(0)
    near, far = slice(EDGE - 2, EDGE + 4), np.r_[10 : EDGE - 20, EDGE + 20 : 190]
    curves = [
        {"mean square error": real, "error variance": error.var(0), "predicted": predicted, "oracle": oracle},
        {"edge's mean square error": (edge_error**2).mean(0), "edge's error variance": edge_error.var(0)},
        {"edge's predicted variance": edge_variance},
    ]
    rows = [
        [name, f"{c[near].mean():.3g}", f"{c[far].mean():.3g}"] for one in curves for name, c in one.items()
    ]
    report.table("Monte Carlo", ["Mean over runs", "At the edge", "Away from it"], rows)

    bias = np.mean(error.mean(0) ** 2) / real.mean()
    report.target("No bias: squared bias under 3% of the error (chance gives 1%)", f"{bias:.1%}", bias < 0.03)
    rise = real[near].mean() / real[far].mean(), predicted[near].mean() / predicted[far].mean()
    measured = "{:.2f} and {:.2f} times".format(*rise)
    report.target("Real and predicted variance both rise at the edge", measured, min(rise) > 1.2)
    gap = np.abs(predicted / oracle - 1)
    measured = f"{gap.mean():.1%} (at worst {gap.max():.0%})"
    report.target("Predicted variance within 10% of the oracle's on average", measured, gap.mean() < 0.1)
    dip = int(edge_variance.argmin())
    report.target(f"Edge variance is least at the edge, sample {EDGE}", dip, abs(dip - EDGE) <= 1)

    figure = Figure((14, 3.5), layout="constrained")
    axes = figure.subplots(1, 3)
    spread = 2 * (error**2).std(0) / np.sqrt(RUNS)
    axes[0].fill_between(np.arange(real.size), real - spread, real + spread, color="0.88")
    for ax, one in zip(axes, curves, strict=True):
        for name, curve in one.items():
            ax.plot(curve, label=name, linewidth=1)
        ax.legend(loc="upper left" if len(one) > 1 else "upper center", fontsize=9)
    report.save(figure, "monte-carlo")
