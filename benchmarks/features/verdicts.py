"""What these benchmarks share: the real data and the table of figures beside their targets."""

import sys
from pathlib import Path

import xarray as xr

import geoseg

DATA = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[3] / "shared" / "data"


def real_stack(name: str) -> xr.DataArray:
    return geoseg.open_scene(DATA / name).sst.load()


def report(header: list[str], rows: list[tuple]) -> None:
    """Print a Markdown table and exit. A row ends with whether its target is met, or None if it has none."""
    words = {True: "met", False: "MISSED", None: ""}
    lines = [[*header, ""], ["---"] * (len(header) + 1)]
    lines += [[*cells, words[None if met is None else bool(met)]] for *cells, met in rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))
    sys.exit(any(line[-1] == words[False] for line in lines))
