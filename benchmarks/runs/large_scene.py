"""Peak memory of `geoseg segment` on a global scene, from disk to disk."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.runs._archives import GEOSEG, measured, write_large_scene
from benchmarks.tables import report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=9000)
    parser.add_argument("--gigabytes", type=float, default=3)
    options = parser.parse_args()
    shape = options.rows, 2 * options.rows
    with tempfile.TemporaryDirectory() as name:
        scene, output = Path(name) / "scene.nc", Path(name) / "out.nc"
        write_large_scene(scene, shape, (-180, -90, 180, 90))
        wall, cpu, peak = measured(*GEOSEG, "segment", scene, "-o", output)
        size = output.stat().st_size
    pixels, limit = shape[0] * shape[1], options.gigabytes
    report(
        [
            (
                "{}×{}, peak memory".format(*shape),
                f"{peak / 1e3:.2f} GB",
                f"under {limit:g} GB",
                peak < 1e3 * limit,
            ),
            ("Time", f"{wall:.0f} s; {cpu / pixels * 1e9:.0f} ns of CPU a pixel", "", None),
            ("Output", f"{size / 1e9:.2f} GB; {size / pixels:.1f} bytes a pixel", "", None),
        ]
    )


if __name__ == "__main__":
    main()
