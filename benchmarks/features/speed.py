"""The CPU time of `fronts` with its lines, and of `gulf_stream`, beside that of `segment`, on one thread.

python -m benchmarks.features.speed DATA
"""

from time import process_time
from timeit import repeat

import dask

import geoseg
from benchmarks.datasets import real_stack
from benchmarks.tables import report
from geoseg.synthetic import meander

dask.config.set(num_workers=1)
cases = {
    name: real_stack(name) for name in ("gulf_stream_oisst.nc", "hatteras_goes19.nc", "gulf_stream_1km.nc")
}
cases |= {"synthetic week": meander().sst, "synthetic scene": meander((2048, 2048), days=1).sst}
rows = []
for name, scenes in cases.items():
    names = {"geoseg": geoseg, "scenes": scenes, "result": geoseg.segment(scenes)}
    calls = "geoseg.segment(scenes)", "geoseg.fronts(result).lines", "geoseg.gulf_stream(result)"
    segment, fronts, walls = (
        1000 * min(repeat(call, timer=process_time, number=1, repeat=4, globals=names)) for call in calls
    )
    ratio = (fronts + walls) / segment
    size = "×".join(map(str, scenes.shape))
    rows.append((name, size, f"{segment:.0f}", f"{fronts:.0f}", f"{walls:.0f}", f"{ratio:.2f}", ratio < 1))
report(rows, ["Data", "Size", "segment, ms", "fronts, ms", "walls, ms", "Ratio (bound: under 1)"])
