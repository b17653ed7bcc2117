"""What every kind of picture shows: a result's layers, thinned to the screen, and the coast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cmocean
import numpy as np
import xarray as xr
from contourpy import contour_generator
from matplotlib.colors import Colormap, LogNorm, Normalize
from numpy.typing import NDArray

from geoseg.features.frames import map_frames, times_of
from geoseg.grid import Grid, time_dim
from geoseg.observations import is_temperature
from geoseg.observations.coastline import sea_mask
from geoseg.status import Status
from geoseg.times import iso

# The title of each layer that geoseg makes, and what its colours mean.
DESCRIPTIONS = {
    "observation": ("Input", "Colours are what was seen at this time, on the estimate's scale."),
    "estimate": ("Estimate", "Colours are the gap-free estimate."),
    "edge": ("Edges", "Fronts are dark, near 1. Smooth water is white, near 0."),
    "uncertainty": (
        "Uncertainty (1 s.d.)",
        "Darker is less sure. The sea is within twice this of the estimate about 19 times in 20.",
    ),
    "edge_uncertainty": ("Edge uncertainty (1 s.d.)", "Darker is less sure of a front."),
    "anomaly": ("Anomaly", "Red is above the background, and blue below it."),
    "observation_age": (
        "Age of the nearest clear view",
        "Darker water has gone longer without being seen. White was not seen in the time window.",
    ),
}
SYMBOLS = {"degree_Celsius": "°C", "degree_Fahrenheit": "°F", "1": "", "day": "days"}
LAND, ICE, GAP, COAST = "#d9d4c7", "#d6ecf5", "#ffffff", "#4d4d4d"
COAST_PIXELS = 900


@dataclass(frozen=True)
class Layer:
    """How one variable is coloured and labelled."""

    name: str
    title: str
    meaning: str
    units: str
    colours: Colormap
    norm: Normalize


class MapSeries:
    """`result` with ascending axes and at most `side` pixels along each, for the layers in `names`.

    `limits` are the ends of the colour scales that are not to come from the values, by the layer's name.
    """

    def __init__(
        self,
        result: xr.Dataset,
        names: Sequence[str],
        side: int,
        limits: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        self.limits = limits or {}
        full = Grid.of(result)
        self.stride = -(-max(full.shape) // side)
        thinning = {
            dim: slice(None, None, self.stride if values[-1] >= values[0] else -self.stride)
            for dim, values in ((full.y, full.ys), (full.x, full.xs))
        }
        self.result = result.isel(thinning)
        self.grid = full.window(*thinning.values())
        self.names = list(names)
        self.times = times_of(self.result[["estimate"]], self.grid)
        # The page's axes are degrees, kilometres or the grid's own numbers.
        self.scale = self.grid.scale / 1000 if self.grid.mapping else 1.0
        self.ys, self.xs = self.grid.ys * self.scale, self.grid.xs * self.scale

    @cached_property
    def frames(self) -> list[dict[str, NDArray]]:
        """The layers and the status of each time."""
        names = list(dict.fromkeys([*self.names, "estimate", "status"]))
        fields = self.result[names].broadcast_like(self.result.estimate)
        return list(map_frames(lambda *maps: dict(zip(names, maps, strict=True)), fields, names, self.grid))

    @cached_property
    def layers(self) -> list[Layer]:
        """Colours that hold for all times. The input shares the estimate's."""
        return [self._layer(name) for name in self.names]

    def _layer(self, name: str) -> Layer:
        field = self.result[name]
        units = str(field.attrs.get("units", ""))
        source = "estimate" if name == "observation" else name
        values = np.concatenate([frame[source].ravel()[:: len(self.frames)] for frame in self.frames])
        values = values[np.isfinite(values)].astype(float)
        low, high = np.quantile(values, [0.005, 0.995]) if values.size else (0.0, 1.0)
        high = max(high, low + 1e-3 * abs(low) + 1e-9)
        if name == "anomaly":
            low, high = -max(-low, high), max(-low, high)
        elif source != "estimate":
            low, high = (0, 1) if name == "edge" else (min(low, 0), high)
        low, high = self.limits.get(name) or self.limits.get(source) or (low, high)
        norm: Normalize
        if source == "estimate" and self.result.estimate.attrs.get("scale") == "log" and low > 0:
            colours, norm = cmocean.cm.algae, LogNorm(low, high)
        elif source == "estimate":
            colours = cmocean.cm.thermal if is_temperature(self.result.estimate) else cmocean.cm.haline
            norm = Normalize(low, high)
        elif name == "anomaly":
            colours, norm = cmocean.cm.balance, Normalize(low, high)
        elif name == "observation_age":
            colours, norm = cmocean.cm.matter, Normalize(low, high)
        elif name == "edge":
            colours, norm = cmocean.cm.gray_r, Normalize(low, high)
        else:
            colours, norm = cmocean.cm.tempo, Normalize(low, high)
        title, meaning = DESCRIPTIONS.get(name, (name, f"Colours are {field.attrs.get('long_name', name)}."))
        return Layer(name, title, meaning, SYMBOLS.get(units, units), colours, norm)

    @cached_property
    def edges(self) -> tuple[NDArray, NDArray]:
        """The pixels' boundaries along y and along x."""
        return _boundaries(self.ys), _boundaries(self.xs)

    @property
    def aspect(self) -> float:
        """The length on the page of a unit of y over that of x, so that the map's middle is true to shape."""
        return 1 / max(np.cos(np.radians(self.ys.mean())), 0.05) if self.grid.geographic else 1.0

    @property
    def proportions(self) -> float:
        """The map's height over its width."""
        return float(np.ptp(self.edges[0]) / np.ptp(self.edges[1]) * self.aspect)

    @cached_property
    def coast(self) -> list[NDArray]:
        """Lines of (x, y)."""
        if not self.grid.georeferenced:
            return []
        ys, xs = (np.linspace(edges[0], edges[-1], COAST_PIXELS) for edges in self.edges)
        sea = sea_mask(replace(self.grid, ys=ys / self.scale, xs=xs / self.scale))
        return [np.asarray(line) for line in contour_generator(xs, ys, sea).lines(0.5) if len(line) > 12]

    def place(self, lonlat: NDArray) -> NDArray:
        """The (x, y) of rows of longitude and latitude."""
        rows, cols = self.grid.index(lonlat[:, 0], lonlat[:, 1])
        return np.column_stack(replace(self.grid, mapping="").lonlat(rows, cols)) * self.scale

    @cached_property
    def captions(self) -> list[str]:
        """Each time, as text."""
        return ["" if time is None else f"{iso(time, 'm').replace('T', ' ')} UTC" for time in self.times]


def ground(status: NDArray) -> NDArray:
    """What lies beneath a missing value: 0 for a gap, 1 for land and 2 for ice."""
    return (status == Status.LAND) + 2 * (status == Status.ICE).astype(np.uint8)


def frame_count(result: xr.Dataset) -> int:
    return result.sizes[time] if (time := time_dim(result)) else 1


def _boundaries(centres: NDArray) -> NDArray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2
