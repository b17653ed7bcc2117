"""Walls and rings against the truth, on synthetic meanders under 50% cloud."""

import numpy as np
import pandas as pd

import geoseg
from benchmarks.tables import report
from geoseg.grid import Grid
from geoseg.synthetic import meander, ring_matches, wall_errors

SEEDS = range(200, 220)  # the constants were chosen on seeds below 110

north, south, rings, true_rings, noise_rings = [], [], [], 0, 0
for seed in SEEDS:
    ocean = meander(days=10, seed=seed)
    walls = geoseg.gulf_stream(geoseg.segment(ocean.sst))
    north.append(wall_errors(walls.north, ocean))
    south.append(wall_errors(walls.south, ocean))
    rings += [
        (seed, true, ring.id)
        for true, ring in zip(ring_matches(walls.rings, ocean), walls.rings, strict=True)
    ]
    true_rings += ocean.ring_id.size
    noise = np.random.default_rng(seed).normal(20, (0.2, 1)[seed % 2], ocean.sst.shape)
    for days in (slice(1), slice(4)):
        scenes = ocean.sst.copy(data=noise).where(ocean.sst.notnull())[days]
        noise_rings += len(geoseg.gulf_stream(geoseg.segment(scenes)).rings)

pixel = np.mean([km.mean() for km in Grid.of(ocean.sst).spacing_km()])
rows = []
for name, tables in (("North", north), ("South", south)):
    points, judged = pd.concat(tables), name == "North"
    held = points.error_km < 2 * points.stated_km
    for label, chosen in (("observed", points.observed), ("inferred", ~points.observed)):
        km = points.error_km[chosen].mean()
        target = ("under 2 pixels", km < 2 * pixel) if judged and label == "observed" else ("", None)
        rows.append(
            (f"{name} wall's mean error where {label}", f"{km:.1f} km, {km / pixel:.2f} pixels", *target)
        )
    seen, unseen = held[points.observed].mean(), held[~points.observed].mean()
    parts = f"{held.mean():.1%} (observed {seen:.0%}, inferred {unseen:.0%})"
    rows.append((f"{name} wall within two stated s.d.", parts, "90-98%", 0.9 <= held.mean() <= 0.98))

found = pd.DataFrame(rings, columns=["seed", "true", "id"]).query("true > 0")
precision, recall = len(found) / len(rings), len(found) / true_rings
steady = found.groupby(["seed", "true"]).id.nunique() == 1
rows += [
    ("Ring precision", f"{precision:.3f}", "over 0.95", precision > 0.95),
    ("Ring recall", f"{recall:.3f}", "over 0.95", recall > 0.95),
    ("Rings that keep one number", f"{steady.sum()} of {len(steady)}", "", None),
    ("Rings in 100 scenes of noise", str(noise_rings), "none", noise_rings == 0),
]
report(rows, ["Measure", "Result", "Bound"])
