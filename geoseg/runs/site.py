"""The static site in a folder of outputs: its index, its colour scales and its fixed names.

It needs no server and no network. Nothing here touches a file or depends on the clock.
"""

import json
import math
from collections.abc import Iterable
from html import escape
from importlib.resources import files as package_files
from itertools import groupby
from pathlib import PurePosixPath
from urllib.parse import quote

from geoseg.runs.freshness import in_words
from geoseg.runs.matchups import DRAWING, ROWS, SCORES
from geoseg.runs.recipe import Recipe
from geoseg.runs.series import PICTURE, TABLE
from geoseg.runs.state import HIDDEN, Output
from geoseg.runs.summary import DAY, Summary, utc_text

Limits = dict[str, tuple[float, float]]

GENERATOR = '<meta name="generator" content="geoseg">'
LISTING = "site.js"
"""The script beside the pages that lists them all, so that a new day changes no older page."""
TRACK_TABLES = {"walls": "rings.csv", "eddies": "eddies.csv"}
# Each kind of output's label, and the fixed name of the newest.
_KINDS = {
    "page": ("explore", None),
    "picture": ("picture", "latest.png"),
    "walls": ("walls", "latest-walls.geojson"),
    "fronts": ("fronts", "latest-fronts.geojson"),
    "eddies": ("eddies", "latest-eddies.geojson"),
    "matchups": ("matchups", None),
    "series": ("series", None),
    "netcdf": ("NetCDF", "latest.nc"),
    "zarr": ("Zarr", None),
    "cube": ("cube", None),
    "geotiff": ("GeoTIFF", "latest.tif"),
    "ghrsst": ("GHRSST", "latest-ghrsst.nc"),
}
_SLACK = 0.1  # the share of a colour scale's span by which a map may overrun either end
_LEAST_FILL = 1 / 3  # of a scale's span, below which a map gets a new one


def by_time(outputs: Iterable[Output]) -> dict[int, dict[str, Output]]:
    """Outputs by time, newest first, and then by kind."""
    times: dict[int, dict[str, Output]] = {}
    for output in sorted(outputs, key=lambda output: -output.time):
        times.setdefault(output.time, {})[output.kind] = output
    return times


def notes_of(outputs: dict[str, Output]) -> dict:
    """The notes of the map among one time's outputs."""
    return next((output.notes for output in outputs.values() if "input" in output.notes), {})


def colour_limits(recipe: Recipe, outputs: Iterable[Output]) -> dict[int, Limits]:
    """The colour scales of each time's picture and page.

    A scale is kept from map to map, and changes only as the seasons turn. It depends on no later map.
    """
    scales: dict[int, Limits] = {}
    held = None
    for time, kinds in reversed(by_time(outputs).items()):
        notes = notes_of(kinds)
        if found := notes.get("range"):
            held = _next_scale(held, *found)
        if not (recipe.outputs.limits or held):
            continue
        low, high = recipe.outputs.limits or [10**end if notes.get("log") else end for end in held or ()]
        scales[time] = {
            "estimate": (low, high),
            "uncertainty": (0, _round_number((high - low) / 10)),
            "anomaly": (-_round_number((high - low) / 5), _round_number((high - low) / 5)),
            "observation_age": (0, min(max(recipe.window, 1), 7)),
        }
    return scales


def _next_scale(held: tuple[float, float] | None, low: float, high: float) -> tuple[float, float]:
    """Keep a scale, stretch the end that values from `low` to `high` overrun, or start afresh."""
    step = _round_number((high - low) / 20 or 1)
    fresh = round(step * math.floor(low / step - 0.5), 12), round(step * math.ceil(high / step + 0.5), 12)
    if held is None:
        return fresh
    slack = _SLACK * (held[1] - held[0])
    ends = fresh[0] if low < held[0] - slack else held[0], fresh[1] if high > held[1] + slack else held[1]
    return ends if high - low >= _LEAST_FILL * (ends[1] - ends[0]) else fresh


def _round_number(least: float) -> float:
    """The first of 1, 2 and 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(digit * power for digit in (1, 2, 5, 10) if digit * power >= least)


def latest(outputs: Iterable[Output]) -> dict[str, Output]:
    """The newest output of each kind, by its fixed name."""
    return {
        name: output
        for output in sorted(outputs, key=lambda output: output.time)
        if (name := _KINDS[output.kind][1]) and not output.path.startswith(HIDDEN)
    }


def files(recipe: Recipe, outputs: list[Output], summary: Summary) -> dict[str, str]:
    """The text of the site's own files, by their paths in the folder of outputs."""
    times, texts = by_time(outputs), {}
    pages = [PurePosixPath(kinds["page"].path) for kinds in times.values() if "page" in kinds]
    if pages:
        listing = {
            "index": "../index.html" if recipe.outputs.index else None,
            "overdue": _overdue(recipe),
            "pages": [page.name for page in reversed(pages)],
        }
        texts[str(pages[0].with_name(LISTING))] = f"joinSite({json.dumps(listing)});\n"
    if recipe.outputs.index:
        title = recipe.title or recipe.name
        texts["index.html"] = _document(title, _index(recipe, times, summary))
        if pages:
            address = quote(str(pages[0]))
            forward = f'<meta http-equiv="refresh" content="0; url={address}">'
            texts["latest.html"] = _document(title, [f'<a href="{address}">The newest map</a>'], forward)
    return texts


def _overdue(recipe: Recipe) -> float | None:
    """The days after a map's time by which a newer one is due. None for a period that has ended."""
    return None if recipe.period.end else recipe.stale_after_days + (recipe.period.every or 0) / DAY


def _document(title: str, body: list[str], head: str = "") -> str:
    style, script = (
        (package_files("geoseg") / "plots" / "web" / name).read_text("utf-8")
        for name in ("style.css", "age.js")
    )
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">' + GENERATOR,
        f'<meta name="viewport" content="width=device-width, initial-scale=1">{head}',
        f"<title>{escape(title)}</title><style>\n{style}</style><h1>{escape(title)}</h1>",
    ]
    return "\n".join([*lines, *body, f"<script>\n{script}</script></html>\n"])


def _index(recipe: Recipe, times: dict[int, dict[str, Output]], summary: Summary) -> list[str]:
    """The newest map with its age, any warnings, and a table for each month."""
    warnings = list(summary.warnings)
    if summary.failed:
        warnings.append(f"{len(summary.failed)} of the inputs and outputs failed in the last run.")
    alerts = [f'<p class="warning" role="alert">{escape(warning)}</p>' for warning in warnings]
    if not times:
        return ["<p>There is no map yet.</p>", *alerts]
    time, newest = next(iter(times.items()))
    when, overdue = utc_text(time, "%Y-%m-%d %H:%M UTC"), _overdue(recipe)
    due = "" if overdue is None else f' data-overdue="{overdue:g}"'
    lines = [
        f'<p id="newest">The newest map is of {when}: <span data-time="{utc_text(time)}"{due}></span></p>',
        f'<p id="seen">Its input, at that time: {_seen(newest)}.</p>',
        *alerts,
    ]
    if "page" in newest:
        lines.append(
            f'<p class="row"><a class="button" href="{quote(newest["page"].path)}">Explore it</a></p>'
        )
    if picture := newest.get("picture"):
        source = (
            f"{quote(picture.path)}?{picture.key[:8]}"  # so that a browser does not show an older version
        )
        target = quote(newest.get("page", picture).path)
        lines.append(f'<a href="{target}"><img src="{source}" alt="The map for {when}"></a>')
    fixed = ["latest.html"] * ("page" in newest) + list(latest(newest.values()))
    if fixed:
        links = "".join(f'<a href="{name}">{name}</a>' for name in fixed)
        lines.append(f'<p class="row">Always the newest: {links}</p>')
    if recipe.outputs.matchup and any("matchups" in kinds for kinds in times.values()):
        names = [SCORES, ROWS, *[DRAWING] * recipe.outputs.pictures]
        links = "".join(f'<a href="{name}">{name}</a>' for name in names)
        lines.append(f'<p class="row">Against in-situ readings: {links}</p>')
    if recipe.outputs.series and "series" in newest:
        picture_too = f'<a href="{PICTURE}">{PICTURE}</a>' * recipe.outputs.pictures
        lines.append(f'<p class="row">At the chosen places: <a href="{TABLE}">{TABLE}</a>{picture_too}</p>')
    if tables := [TRACK_TABLES[kind] for kind in recipe.outputs.tracked]:
        links = "".join(f'<a href="{name}">{name}</a>' for name in tables)
        lines.append(f'<p class="row">Tracks: {links}</p>')
    lines.append("<h2>All maps</h2>")
    for number, (month, members) in enumerate(groupby(times, lambda time: utc_text(time, "%Y-%m"))):
        lines.append(f"<details{'' if number else ' open'}><summary>{month}</summary><table>")
        lines.append("<tr><th>Time (UTC)</th><th>Input</th><th>Files</th></tr>")
        lines += [_row(time, times[time]) for time in members]
        lines.append("</table></details>")
    return lines


def _seen(outputs: dict[str, Output]) -> str:
    """Figures, and never the word "fresh", which would not stay true."""
    if not (notes := notes_of(outputs)):
        return "unknown"
    state, words = notes["input"], in_words(notes)
    if state == "fresh":
        return words
    return f'<span class="{state}">{"stale, " * (state == "stale")}{words}</span>'


def _row(time: int, outputs: dict[str, Output]) -> str:
    links = "".join(
        f'<a href="{quote(outputs[kind].file)}">{label}</a>'
        for kind, (label, _) in _KINDS.items()
        if kind in outputs and not outputs[kind].path.startswith(HIDDEN)
    )
    return f"<tr><td>{utc_text(time, '%Y-%m-%d %H:%M')}</td><td>{_seen(outputs)}</td><td>{links}</td></tr>"
