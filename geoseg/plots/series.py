"""Pictures of what `geoseg.extract` returns."""

from typing import Any

import cmocean
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from geoseg.errors import GeosegError
from geoseg.grid import time_dim
from geoseg.plots.layers import SYMBOLS
from geoseg.times import iso

MOST_LINES = 8
MOST_NAMES = 40
_SHARES = {"probability": "Chance\nabove", "observed_share": "Share\nobserved"}


def is_extracted(data: object) -> bool:
    """Whether something is a series from `geoseg.extract`, and not a map."""
    return isinstance(data, xr.Dataset) and {"observed_share", "status"} & set(data) == {"observed_share"}


def draw_series(figure: Figure, series: xr.Dataset, title: str, limits: tuple[float, float] | None) -> None:
    """Lines within two standard deviations or, for a transect in time or for many places, coloured rows."""
    series = series.drop_vars("draws", errors="ignore").squeeze()
    time = time_dim(series.estimate)
    across = next((dim for dim in ("place", "distance") if dim in series.estimate.dims), None)
    if extra := set(series.estimate.dims) - {time, across}:
        raise GeosegError(
            f"a picture has no room for the axis {min(map(str, extra))}. Select one value of it."
        )
    if not series.estimate.ndim:
        series, across = series.expand_dims("place"), "place"
    dated = "time" in series.coords and not series["time"].ndim
    named = "place" in series.coords and not series["place"].ndim
    heading = [
        title,
        str(series["place"].item()) if named else "",
        iso(series["time"].values, "m") if dated else "",
    ]
    figure.set_layout_engine("constrained")
    figure.suptitle(", ".join(filter(None, heading)), parse_math=False)
    if time:
        series = series.sortby(time)
        if series[time].dtype.kind != "M":  # a model's calendar
            series = series.assign_coords({time: series[time].dt.decimal_year})
    if time and across and (across == "distance" or series.sizes[across] > MOST_LINES):
        panels = _rows(figure, series.transpose(across, time, ...), limits)
    else:
        panels = _lines(figure, series, str(time or across), limits)
    if time and series[time].dtype.kind == "M":
        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(panels[-1].xaxis.get_major_locator()))


def _label(series: xr.Dataset) -> str:
    units, kind = str(series.estimate.attrs.get("units", "")), series.attrs.get("geoseg_temperature")
    names = {None: "Estimate", "unstated": "Temperature", "depth": "Temperature at depth"}
    name = names.get(kind, f"{str(kind).capitalize()} temperature")
    return ", ".join(filter(None, (name, SYMBOLS.get(units, units))))


def _lines(figure: Figure, series: xr.Dataset, along: str, limits: tuple[float, float] | None) -> list[Axes]:
    shares = [name for name in _SHARES if name in series]
    figure.set_size_inches(9, 4 + 1.2 * len(shares))
    main, *below = panels = figure.subplots(
        1 + len(shares), sharex=True, height_ratios=[3.5, *[1] * len(shares)]
    )
    several = series.estimate.ndim > 1
    x = np.arange(series.sizes[along]) if along == "place" else series[along].values
    style = "o" if along == "place" else ".-"
    legend = []
    for number, one in enumerate(
        [series.isel(place=k) for k in range(series.sizes["place"])] if several else [series]
    ):
        colour, spread = f"C{number}", 2 * one.uncertainty
        if along == "place":
            main.vlines(x, one.estimate - spread, one.estimate + spread, colour, alpha=0.4, linewidth=4)
        else:
            main.fill_between(
                x, one.estimate - spread, one.estimate + spread, color=colour, alpha=0.25, linewidth=0
            )
        (line,) = main.plot(x, one.estimate, style, color=colour, markersize=5 if x.size < 60 else 2)
        legend.append((line, str(one["place"].item()) if several else "Estimate"))
        if "threshold" in one:
            shared = not (abs(series.threshold - one.threshold) > 1e-3).any()
            dashes = {"marker": "_", "linestyle": ""} if along == "place" else {"linestyle": "--"}
            main.plot(x, one.threshold, color="0.3" if shared else colour, linewidth=1, **dashes)
        for axes, name in zip(below, shares, strict=True):
            axes.plot(x, one[name], ".", color=colour, markersize=4, alpha=0.7)
            axes.set(ylabel=_SHARES[name], ylim=(-0.05, 1.05))
    legend.append((Patch(color="0.5", alpha=0.3, linewidth=0), "± 2 s.d."))
    legend += [(Line2D([], [], color="0.3", linestyle="--", linewidth=1), "Threshold")] * (
        "threshold" in series
    )
    marks, names = zip(*legend, strict=True)
    key = main.legend(marks, [""] * len(marks), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)  # given to `legend`, "_a" is dropped before matplotlib 3.10
    main.set_ylabel(_label(series), parse_math=False)
    main.set_ylim(limits)
    if along == "place":
        _name_places(panels[-1].xaxis, series, rotation=90)
    elif along == "distance":
        panels[-1].set_xlabel("Distance along the line, km")
    return list(panels)


def _rows(figure: Figure, series: xr.Dataset, limits: tuple[float, float] | None) -> list[Axes]:
    across, time = series.estimate.dims
    scales = {
        "estimate": (_label(series), cmocean.cm.thermal, *(limits or (None, None))),
        "uncertainty": ("Standard deviation", cmocean.cm.amp, 0, None),
        **{name: (label, "Greys", 0, 1) for name, label in _SHARES.items() if name in series},
    }
    figure.set_size_inches(9, 2.4 * len(scales))
    panels = figure.subplots(len(scales), sharex=True, sharey=True)
    y = series[across].values if across == "distance" else np.arange(series.sizes[across])
    for axes, (name, (label, colours, low, high)) in zip(panels, scales.items(), strict=True):
        mesh = axes.pcolormesh(
            series[time].values, y, series[name].values, cmap=colours, vmin=low, vmax=high, rasterized=True
        )
        figure.colorbar(mesh, ax=axes).set_label(label, parse_math=False)
        axes.set(facecolor="#d9d0bd", ylabel="Distance, km" if across == "distance" else "")
        if across == "place":
            _name_places(axes.yaxis, series, most=MOST_NAMES // 3)
    return list(panels)


def _name_places(axis: Axis, series: xr.Dataset, most: int = MOST_NAMES, **style: Any) -> None:
    shown = np.arange(0, series.sizes["place"], -(-series.sizes["place"] // most))
    axis.set_ticks(shown, series["place"].values[shown], parse_math=False, fontsize="small", **style)
