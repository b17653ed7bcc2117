"""Saeed et al., section 4: the three-class image and the brain."""

from itertools import product

import numpy as np
from sklearn.mixture import GaussianMixture

import geoseg
from benchmarks.papers.inputs import brain, three_classes

ALPHAS = (0.3, 0.6, 1.0, 1.5, 2.0)
ANCESTORS = ((0.03, 0.01), (0.1, 0.05), (0.3, 0.1))


def scikit_learn(image, classes, **options):
    valid = np.isfinite(image)
    model = GaussianMixture(classes, random_state=0, **options)
    found = model.fit_predict(image[valid][:, None])
    label = np.full(image.shape, -1)
    label[valid] = model.means_.ravel().argsort().argsort()[found]
    return label


def run(report):
    three_bands(report)
    tissues(report)


def scored(options, seeds):
    """The shares of labels that are wrong, and of the strip that is kept."""
    scores = []
    for truth, strip, image in (three_classes(seed=seed) for seed in seeds):
        label = geoseg.classify(image, 3, **options).label.values
        scores.append((np.mean(label != truth), np.mean(label[strip] == 2)))
    return np.mean(scores, axis=0)


def three_bands(report):
    def best(candidates):
        return min(candidates, key=lambda options: scored(options, (100, 101))[0])

    names = "neighbour_weight", "parent_weight", "grandparent_weight"
    cases = {
        "gmm": {"method": "gmm"},
        "nem, default": {"method": "nem"},
        "mem, default": {},
        "nem, α = 0.3": {"method": "nem", "neighbour_weight": 0.3},
        "mem, α = 0.3": dict(zip(names, (0.3, *ANCESTORS[1]), strict=True)),
        "nem, best": best({"method": "nem", "neighbour_weight": alpha} for alpha in ALPHAS),
        "mem, best": best(
            dict(zip(names, (a, *rest), strict=True)) for a, rest in product(ALPHAS, ANCESTORS)
        ),
    }
    rows = []
    for name, options in cases.items():
        wrong, kept = scored(options, range(10))
        weights = ", ".join(str(options[key]) for key in names if key in options)
        rows.append([name, weights, f"{wrong:.3%}", f"{kept:.1%}"])
        if not options:
            report.target("mem gets at most 0.3% of labels wrong", f"{wrong:.2%}", wrong <= 0.003)
            report.target("mem keeps at least 85% of the strip", f"{kept:.1%}", kept >= 0.85)
    report.table("Three classes, ten draws", ["Method", "α, β, γ", "Wrong", "Strip kept"], rows)
    image = three_classes()[2]
    labels = [(m, geoseg.classify(image, 3, method=m).label, {}) for m in ("gmm", "nem", "mem")]
    report.gallery("classes", [[("data", image, {"cmap": "gray"}), *labels]])


def tissues(report):
    t1, truth = brain(report.data)
    noise = np.random.default_rng(0).normal(0, 15, t1.shape)
    rows, pictures = [], []
    for air, noisy in product((False, True), repeat=2):
        image, classes = np.where(truth > 0, t1, 0 if air else np.nan) + noisy * noise, 3 + air
        labels = {"GaussianMixture": scikit_learn(image, classes)}
        labels |= {m: geoseg.classify(image, classes, method=m).label.values for m in ("gmm", "nem", "mem")}
        if not air:
            labels["mem, textbook p(k)"] = geoseg.classify(image, classes, refit_weights="mean").label.values
        case, means = f"{'with air' if air else 'masked'}, {'noisy' if noisy else 'as given'}", {}
        for name, label in labels.items():
            pairs = [(label + (not air) == tissue, truth == tissue) for tissue in (3, 2, 1)]
            dice = [2 * np.sum(ours & true) / (ours.sum() + true.sum()) for ours, true in pairs]
            means[name] = np.mean(dice)
            rows.append([case, name, *dice, means[name]])
        gain, least = means["mem"] - means["GaussianMixture"], 0.05 * noisy
        report.target(f"Brain, {case}: mem's mean Dice gains at least {least}", f"{gain:+.3f}", gain >= least)
        if air:
            shown = [("truth", truth), *((name, labels[name]) for name in ("GaussianMixture", "mem"))]
            pictures.append(
                [(case, image[45], {"cmap": "gray", "origin": "lower"})]
                + [(name, label[45], {"origin": "lower"}) for name, label in shown]
            )
    report.table("Dice on the brain", ["Input", "Method", "White", "Grey", "Fluid", "Mean"], rows)
    report.gallery("brain", pictures)
