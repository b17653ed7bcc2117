"""Matplotlib maps of a result, and line plots of one with a single axis."""

from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from PIL import Image

from geoseg.plots.layers import COAST, GAP, ICE, LAND, SYMBOLS, MapSeries, ground
from geoseg.plots.overlays import PENS, Overlay

PANEL_INCHES = 4.6
DASHES = (0, (2.5, 1.5))
FRAME_MS = 400


class Panels:
    """One map for each layer. `show` puts a time in them."""

    def __init__(self, figure: Figure, series: MapSeries, overlays: list[Overlay], title: str) -> None:
        self.series, self.overlays, self.title = series, overlays, title
        count = len(series.layers)
        columns = 1 if series.proportions < 0.3 else 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        width = PANEL_INCHES * (1.6 if columns == 1 else 1) / max(series.proportions, 1) ** 0.7
        height = np.clip(width * series.proportions, 1, 8)
        figure.set_size_inches(max(columns * (width + 1.2), 6.5), rows * (height + 0.45) + 0.9)
        figure.set_layout_engine("compressed")
        self.heading = figure.suptitle("", fontsize=12, parse_math=False)
        self.drawn: list[Any] = []
        self.axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
        ys, xs = series.edges
        for k, (axes, layer) in enumerate(zip(self.axes, series.layers, strict=True)):
            axes.add_collection(LineCollection(series.coast, colors=COAST, linewidths=0.5))
            axes.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], aspect=series.aspect)
            axes.set_title(f"({chr(97 + k)}) {layer.title}", loc="left", fontsize=10, parse_math=False)
            _label_axes(axes, series)
            bar = figure.colorbar(ScalarMappable(layer.norm, layer.colours), ax=axes, pad=0.02, aspect=25)
            bar.set_label(layer.units, fontsize=9, parse_math=False)
            bar.ax.tick_params(labelsize=8)
        kinds = {kind for overlay in overlays for kind, *_ in overlay.strokes}
        keys = [
            Line2D([], [], color=pen[1], lw=pen[2], label=pen[0])
            for kind, pen in PENS.items()
            if kind in kinds
        ]
        if keys:
            keys.append(Line2D([], [], color="grey", linestyle=DASHES, label="Inferred"))
            figure.legend(handles=keys, loc="outside lower center", ncols=6, frameon=False, fontsize=9)

    def show(self, step: int) -> None:
        frame, overlay = self.series.frames[step], self.overlays[step]
        self.heading.set_text("   ".join(filter(None, [self.title, [*self.series.captions()][step]])))
        while self.drawn:
            self.drawn.pop().remove()
        beneath = ListedColormap([GAP, LAND, ICE])(ground(frame["status"]), bytes=True)
        for axes, layer in zip(self.axes, self.series.layers, strict=True):
            levels = layer.norm(np.ma.masked_invalid(frame[layer.name]))
            image = np.where(
                np.ma.getmaskarray(levels)[..., None], beneath, layer.colours(levels, bytes=True)
            )
            self.drawn.append(axes.pcolorfast(*self.series.edges[::-1], image))
        axes = self.axes[self.series.names.index("estimate") if "estimate" in self.series.names else 0]
        for kind, observed in sorted({stroke[:2] for stroke in overlay.strokes}):
            lines = [points for *key, points in overlay.strokes if key == [kind, observed]]
            _, colour, width = PENS[kind]
            halo = LineCollection(lines, colors="white", linewidths=width + 1.2, alpha=0.7)
            pen = LineCollection(
                lines, colors=colour, linewidths=width, linestyles=["-" if observed else DASHES]
            )
            self.drawn += [axes.add_collection(layer, autolim=False) for layer in (halo, pen)]
        plain: dict[str, Any] = {
            "fontsize": 7,
            "parse_math": False,
            "clip_on": True,
            "path_effects": [withStroke(linewidth=2, foreground="white")],
        }
        self.drawn += [
            axes.text(x, y, text, ha="center", va="center", **plain) for text, x, y in overlay.labels
        ]
        notes = "\n".join(fill(note, 70) for note in overlay.notes)
        self.drawn.append(axes.text(0.01, 0.01, notes, transform=axes.transAxes, va="bottom", **plain))


def _label_axes(axes: Axes, series: MapSeries) -> None:
    axes.tick_params(labelsize=8)
    if series.grid.geographic:
        axes.xaxis.set_major_formatter(lambda x, _: _degrees((x + 180) % 360 - 180, "WE"))
        axes.yaxis.set_major_formatter(lambda y, _: _degrees(y, "SN"))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 3, 5, 10]))
    else:
        unit = " (km)" if series.grid.mapping else ""
        axes.set_xlabel(series.grid.x + unit, fontsize=9, parse_math=False)
        axes.set_ylabel(series.grid.y + unit, fontsize=9, parse_math=False)
        axes.yaxis.set_inverted(not series.grid.mapping)  # an image's first row is its top


def _degrees(value: float, sides: str) -> str:
    value = round(value, 6)
    return f"{abs(value):g}°{sides[int(value > 0)] if value % 180 else ''}"


def save_animation(figure: Figure, panels: Panels, path: Path) -> None:
    """Write a looping GIF with a frame for each time."""
    canvas = FigureCanvasAgg(figure)
    figure.set_dpi(80)
    images = []
    for step in range(len(panels.overlays)):
        panels.show(step)
        canvas.draw()
        figure.set_layout_engine("none")
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3]).quantize())
    images[0].save(path, "GIF", save_all=True, append_images=images[1:], duration=FRAME_MS, loop=0)


def draw_profile(figure: Figure, result: xr.Dataset, title: str) -> None:
    """A transect or a time series: the estimate within two standard deviations, above its edges."""
    along = result[result.estimate.dims[0]]
    figure.set_size_inches(8, 5)
    figure.set_layout_engine("constrained")
    figure.suptitle(title, parse_math=False)
    above, below = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    if "observation" in result:
        above.plot(along, result.observation, ".", color="0.5", markersize=3, label="Input")
    above.plot(along, result.estimate, label="Estimate")
    spread = 2 * result.uncertainty
    above.fill_between(along, result.estimate - spread, result.estimate + spread, alpha=0.3, label="± 2 s.d.")
    units = str(result.estimate.attrs.get("units", ""))
    above.set_ylabel(SYMBOLS.get(units, units), parse_math=False)
    above.legend(frameon=False)
    if "edge" in result:
        below.plot(along, result.edge, color="black")
    below.set(ylabel="Edges", ylim=(0, 1.02))
    below.set_xlabel(str(along.name), parse_math=False)
