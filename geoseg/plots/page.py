"""One HTML file that holds the maps and the script that shows them."""

import base64
import json
import zlib
from importlib.resources import files
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, to_rgb
from numpy.typing import NDArray

from geoseg.plots.layers import COAST, GAP, ICE, LAND, Layer, MapSeries
from geoseg.plots.overlays import PENS, Overlay
from geoseg.status import Status

LEVELS = 8000  # to which each map's range is rounded


def page(series: MapSeries, overlays: list[Overlay], title: str, listing: str | None) -> str:
    """The page's text. It loads nothing, and puts what came from files on the page only as text."""
    ys, xs = series.edges
    under = {Status.LAND: LAND, Status.ICE: ICE}
    data = {
        "title": title,
        "listing": listing,
        "ys": ys.round(6).tolist(),
        "xs": xs.round(6).tolist(),
        "axes": "degrees" if series.grid.geographic else "km" if series.grid.mapping else "pixels",
        "proportions": series.proportions,
        "stride": series.stride,
        "coast": [line.round(4).tolist() for line in series.coast],
        "coastColour": COAST,
        "pens": PENS,
        "statuses": [
            {
                "name": status.name.lower().replace("_", " "),
                "colour": [255 * c for c in to_rgb(under.get(status, GAP))],
            }
            for status in Status
        ],
        "layers": [_legend(layer) for layer in series.layers],
        "frames": [
            {
                "caption": caption,
                "status": _deflated(np.nan_to_num(frame["status"], nan=Status.NO_DATA).astype("u1")),
                "maps": [
                    _packed(frame[layer.name], isinstance(layer.norm, LogNorm)) for layer in series.layers
                ],
                "strokes": [(kind, seen, points.round(4).tolist()) for kind, seen, points in overlay.strokes],
                "labels": overlay.labels,
                "notes": overlay.notes,
            }
            for caption, frame, overlay in zip(series.captions(), series.frames, overlays, strict=True)
        ],
    }
    # With no "<" in it, nothing in the data can close its script element or open a comment.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return (files("geoseg.plots") / "page.html").read_text("utf-8").replace("{{data}}", text)


def _legend(layer: Layer) -> dict[str, Any]:
    return {
        "name": layer.name,
        "title": layer.title,
        "units": layer.units,
        "log": isinstance(layer.norm, LogNorm),
        "limits": [layer.norm.vmin, layer.norm.vmax],
        "colours": layer.colours(np.linspace(0, 1, 256), bytes=True)[:, :3].tolist(),
    }


def _packed(values: NDArray, logarithmic: bool) -> dict[str, Any]:
    """Whole numbers, of which 0 is missing, as their low bytes and then their high bytes."""
    values = np.log(np.where(values > 0, values, np.nan)) if logarithmic else values.astype(float)
    known = np.isfinite(values)
    low, high = (float(values[known].min()), float(values[known].max())) if known.any() else (0.0, 0.0)
    step = (high - low) / LEVELS or 1.0
    codes = np.where(known, 1 + np.rint((values - low) / step), 0).astype("<u2").ravel()
    return {"low": low, "step": step, "codes": _deflated(codes.view("u1").reshape(-1, 2).T)}


def _deflated(values: NDArray) -> str:
    return base64.b64encode(zlib.compress(values.tobytes())).decode()
