"""A page for browsing a run's outputs, which needs no server and no network."""

from collections.abc import Iterable
from html import escape
from itertools import groupby
from urllib.parse import quote

from geoseg.runs.state import HIDDEN, Output
from geoseg.runs.summary import Summary, iso

_LABELS = {
    "picture": "picture",
    "page": "explore",
    "walls": "walls",
    "fronts": "fronts",
    "netcdf": "NetCDF",
    "zarr": "Zarr",
    "geotiff": "GeoTIFF",
    "ghrsst": "GHRSST",
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
img { max-width: 100%; } summary { cursor: pointer; font-weight: 600; }
td, th { padding: .15rem 1.5rem .15rem 0; text-align: left; } td a { margin-right: .7rem; }
.warning { background: #fff3cd; border-left: 4px solid #b35900; padding: .5rem 1rem; }
.stale, .missing { color: #a32900; font-weight: 600; }
"""


def by_time(products: Iterable[Output]) -> dict[int, dict[str, Output]]:
    """Outputs by time, newest first, and then by kind."""
    times: dict[int, dict[str, Output]] = {}
    for product in sorted(products, key=lambda product: -product.time):
        times.setdefault(product.time, {})[product.kind] = product
    return times


def input_state(outputs: dict[str, Output]) -> str:
    """Whether the input for one time was fresh, stale or missing."""
    return next((p.notes["input"] for p in outputs.values() if "input" in p.notes), "")


def page(title: str, products: Iterable[Output], summary: Summary) -> str:
    """The newest picture, any warnings, and a table for each month."""
    times = by_time(products)
    warnings = list(summary.warnings)
    if summary.failed:
        warnings.append(f"{len(summary.failed)} of the inputs and outputs failed in the last run.")
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        *(f'<p class="warning" role="alert">{escape(warning)}</p>' for warning in warnings),
    ]
    if newest := next((outputs["picture"] for outputs in times.values() if "picture" in outputs), None):
        when = iso(newest.time, "%Y-%m-%d %H:%M UTC")
        source = f"{quote(newest.path)}?{newest.key[:8]}"  # so that a browser does not show an older version
        lines.append(f'<h2>{when}</h2><img src="{source}" alt="The map for {when}">')
    for number, (month, members) in enumerate(groupby(times, lambda time: iso(time, "%Y-%m"))):
        lines.append(f"<details{'' if number else ' open'}><summary>{month}</summary><table>")
        lines.append("<tr><th>Time (UTC)</th><th>Input</th><th>Files</th></tr>")
        lines += [_row(time, times[time]) for time in members]
        lines.append("</table></details>")
    return "\n".join([*lines, "</html>\n"])


def _row(time: int, outputs: dict[str, Output]) -> str:
    links = " ".join(
        f'<a href="{quote(outputs[kind].path)}">{label}</a>'
        for kind, label in _LABELS.items()
        if kind in outputs and not outputs[kind].path.startswith(HIDDEN)
    )
    state = escape(input_state(outputs))
    return f'<tr><td>{iso(time, "%Y-%m-%d %H:%M")}</td><td class="{state}">{state}</td><td>{links}</td></tr>'
