"""What `validate` returns, as text, HTML and JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from geoseg import __version__
from geoseg.errors import GeosegError
from geoseg.storage.atomic import replacing
from geoseg.validation.peers import NAMES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def check_suffix(path: str | os.PathLike[str], allowed: tuple[str, ...] = (".json", *_PICTURES)) -> str:
    """The suffix of a report's file, if it is one that can be written."""
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise GeosegError(f"cannot write a report to {path}. End its name in {', '.join(allowed)}.")
    return suffix


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Scores at hidden pixels. Print it, or show it in a notebook, for the table.

    Attributes
    ----------
    table : pandas.DataFrame
        By ``group`` ("all", "fronts" or a depth into the gap) and ``method`` ("geoseg", "gdal" and, for a
        stack, "persistence"): ``pixels``, ``rmse``, ``bias`` and ``gradient_error``, and for geoseg
        ``stated_error``, ``within_1sd`` and ``within_2sd``.
    trials : pandas.DataFrame
        Each trial's time, tile, cloud and errors.
    notes : list of str
        What was sampled, and what was left out.
    units, length : str
        The unit of the errors, and that of distances: "km", or "px" without a place on the Earth.
    settings : dict
        The arguments that repeat the experiment, and the smoothing that suited GDAL best.
    example : xarray.Dataset
        The ``observation`` that was shown, ``estimate``, ``status`` and ``error`` of the largest trial.
    sources : list of str
        The input files, which the report will not overwrite.

    Examples
    --------
    >>> report.table.loc["fronts", "geoseg"].within_2sd  # doctest: +SKIP
    >>> report.write("skill.json")  # doctest: +SKIP
    """

    table: pd.DataFrame
    trials: pd.DataFrame
    notes: list[str]
    units: str
    length: str
    settings: dict[str, Any]
    example: xr.Dataset
    sources: list[str]

    @property
    def headline(self) -> str:
        """The overall error beside the peers', and the coverage, in two sentences."""
        overall = self.table.loc["all"]
        ours, *peers = (f"{error:.3g} {self.units}".strip() for error in overall.rmse)
        beside = " and ".join(
            f"{error} for {NAMES[name]}" for name, error in zip(overall.index[1:], peers, strict=True)
        )
        covered = overall.within_2sd["geoseg"]
        return (
            f"The RMS error is {ours}, against {beside}. "
            f"{covered:.1%} of the errors are within 2 s.d. (ideally 95.4%)."
        )

    def __repr__(self) -> str:
        cells = self._cells()
        blocks = [["", "", *cells.index]]
        for title in cells.columns.unique(0):
            columns = [_padded([name, *values], str.rjust) for name, values in cells[title].items()]
            blocks.append([title, *map(" ".join, zip(*columns, strict=True))])
        lines = [
            "   ".join(row).rstrip() for row in zip(*(_padded(b, str.ljust) for b in blocks), strict=True)
        ]
        headline = self.headline.replace(". ", ".\n", 1)
        return "\n".join([headline, "", *lines, "", *(fill(note, 100) for note in self.notes)])

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(escape, self.notes))
        return f"<p><b>{escape(self.headline)}</b></p>{self._cells().to_html(border=0)}<p>{notes}</p>"

    def _cells(self) -> pd.DataFrame:
        """One row for each group, with the methods side by side."""
        ours = self.table.xs("geoseg", level="method")
        cells = {("", "pixels"): ours.pixels.map("{:,}".format)}
        unit = f", {self.units}" if self.units else ""
        for column, title, like, sign in (
            ("rmse", f"RMS error{unit}", "rmse", ""),
            ("bias", f"Bias{unit}", "rmse", "+"),
            ("gradient_error", f"Gradient error, {self.units or 1}/{self.length}", "gradient_error", ""),
        ):
            scale = ours[like]["all"]
            places = int(np.clip(2 - np.floor(np.log10(2 * scale)), 0, 9)) if scale > 0 else 2
            for method in self.table.index.unique("method"):
                values = self.table[column].xs(method, level="method")
                name = "persist." if method == "persistence" else NAMES[method]
                cells[title, name] = values.map(f"{{:{sign}.{places}f}}".format, na_action="ignore")
        for count in (1, 2):
            cells["Within", f"{count} s.d."] = ours[f"within_{count}sd"].map("{:.1%}".format)
        rows = [name if name in ("all", "fronts") else f"{name} deep" for name in ours.index]
        return pd.DataFrame(cells).astype(object).set_axis(rows).where(pd.notna, "-")

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, as in its JSON. ``scores[group][method]`` is a row of `table`."""
        scores: dict[str, dict[str, Any]] = {}
        for row in _records(self.table.reset_index()):
            scores.setdefault(row.pop("group"), {})[row.pop("method")] = row
        return {
            "geoseg_version": __version__,
            "sources": [Path(source).name for source in self.sources],
            "settings": {name: _plain(value) for name, value in self.settings.items()},
            "units": self.units,
            "length": self.length,
            "notes": list(self.notes),
            "scores": scores,
            "trials": _records(self.trials),
        }

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the scores (.json) or the picture (.png, .pdf, .svg, .jpg), whole or not at all."""
        if check_suffix(path) != ".json":
            self.plot(path)
            return
        with replacing(path, inputs=self.sources) as temporary:
            temporary.write_text(json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n", "utf-8")

    def plot(self, path: str | os.PathLike[str] | None = None, *, dpi: int = 120) -> Figure:
        """Draw the largest trial above the scores. Without a path, the picture is a pyplot figure."""
        from geoseg.validation.picture import draw

        shown = self.table, self.example, self.headline, self.units, self.length
        if path is None:
            from matplotlib import pyplot

            return draw(pyplot.figure(), *shown)
        from matplotlib.figure import Figure

        check_suffix(path, _PICTURES)
        figure = draw(Figure(), *shown)
        with replacing(path, inputs=self.sources) as temporary:
            figure.savefig(temporary, dpi=dpi, bbox_inches="tight")
        return figure


def _padded(texts: list[str], pad: Callable[[str, int], str]) -> list[str]:
    return [pad(text, max(map(len, texts))) for text in texts]


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [{name: _plain(value) for name, value in row.items()} for row in frame.to_dict("records")]


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)
