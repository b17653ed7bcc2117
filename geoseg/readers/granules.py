"""One file, understood from its header: what to read, where and when it lies, and how to screen it."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import pixel_positions
from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.observations.dating import file_times
from geoseg.observations.packing import Packing, without_packing
from geoseg.observations.products import AmbiguousVariable, fields_of
from geoseg.observations.quantities import named_as_sst
from geoseg.observations.rules import Rules
from geoseg.observations.units import guessed_units
from geoseg.projections import MAPPING_MARKS
from geoseg.provenance import inherited
from geoseg.readers.containers import MOST_SWATH_PIXELS, Container
from geoseg.readers.windows import Indices, Subset, runs

_VERTICAL = ("depth", "lev", "alt", "height", "z")
_TRAITS = ("spatial_resolution", "processing_level", "cdm_data_type")


@dataclass(frozen=True, eq=False)
class Granule:
    """A file's chosen field, at the chosen `steps` of its time axis and within `window`.

    `dims` holds the axes of each variable to be read, and `levels` the index taken on any further axis.
    `storage` is the size of the file's own chunks in time, rows and columns.
    """

    container: Container
    rules: Rules
    dims: dict[Hashable, tuple[Hashable, ...]]
    axes: tuple[Hashable | None, Hashable, Hashable]
    levels: dict[Hashable, int]
    storage: tuple[int, ...]
    times: NDArray[np.datetime64] | None
    steps: Indices
    window: Subset
    positions: dict[Hashable, Packing]
    traits: dict[str, str]

    @property
    def start(self) -> np.datetime64:
        """Its earliest time, for sorting."""
        return np.datetime64(0, "ns") if self.times is None else self.times.min()

    def during(self, chosen: NDArray | slice) -> "Granule":
        """The same file at some of its times."""
        return replace(
            self, steps=self.steps[chosen], times=None if self.times is None else self.times[chosen]
        )

    def raw(
        self, names: Sequence[Hashable], rows: slice = slice(None), cols: slice = slice(None)
    ) -> list[NDArray]:
        """Stored numbers as (time, row, column), with length one on any axis that a variable lacks."""
        cuts = [runs(self.steps), runs(self.window.rows[rows]), runs(self.window.cols[cols])]
        requests, layouts = [], []
        for name in names:
            dims = self.dims[name]
            own = [
                cut if axis in dims else [(slice(0, 1), 1)] for axis, cut in zip(self.axes, cuts, strict=True)
            ]
            layouts.append(own)
            for piece in product(*own):
                box = {axis: span for axis, (span, _) in zip(self.axes, piece, strict=True)}
                box |= {dim: slice(level, level + 1) for dim, level in self.levels.items()}
                requests.append((name, tuple(box[dim] for dim in dims)))
        pieces, found = iter(self.container.read(requests)), []
        for name, (steps, down, across) in zip(names, layouts, strict=True):
            blocks = [
                [[self._oriented(name, next(pieces))[::t, ::y, ::x] for _, x in across] for _, y in down]
                for _, t in steps
            ]
            found.append(blocks[0][0][0] if len(steps) == len(down) == len(across) == 1 else np.block(blocks))
        return found

    def _oriented(self, name: Hashable, values: NDArray) -> NDArray:
        dims = self.dims[name]
        order = [dims.index(dim) for dim in (*self.levels, *self.axes) if dim in dims]
        return values.transpose(order).reshape(
            [values.shape[dims.index(a)] if a in dims else 1 for a in self.axes]
        )

    def screened(
        self, rows: slice, cols: slice, inland: Callable | None = None, tally: Counter | None = None
    ) -> dict[str, NDArray]:
        """Read and screen a block of the window."""
        names = self.rules.inputs
        return self.rules.apply(
            dict(zip(names, self.raw(list(names.values()), rows, cols), strict=True)), inland, tally
        )

    def lonlat(self) -> NDArray[np.float32]:
        """A swath's longitudes and latitudes, as (2, row, column)."""
        raw = self.during(slice(1)).raw(list(self.positions))
        return np.stack(
            [packing.unpack(v[0]) for packing, v in zip(self.positions.values(), raw, strict=True)]
        )


def open_granule(
    container: Container, variable: str | None, min_quality: int | None
) -> tuple[Granule, xr.Dataset]:
    """Return the whole of a file as a granule, and its coordinates."""
    header, label = container.header(), container.label
    fields = fields_of(header)
    if variable is None and len(fields) == 1 and container.lone_field_is_wanted:
        variable = str(fields[0])
    try:
        rules = Rules.of(header, label, variable, min_quality)
    except AmbiguousVariable:
        # If nothing can be read, that is the fault to report.
        container.read([(fields[0], (slice(0, 1),) * header.variables[fields[0]].ndim)])
        raise
    name = rules.names["value"]
    field = header.variables[name]
    clock, times = file_times(header, field, label)
    if not field.size or len(set(field.dims) - {clock}) < 2:
        raise GeosegError(
            f"{name!r} in {label} is not a map: its sizes are {dict(field.sizes)}. Choose another."
        )
    frame = _frame(header, field, clock)
    try:
        grid = Grid.of(frame)
        positions = None if grid.georeferenced else pixel_positions(header)
        if positions:
            grid = _swath_grid(header.variables[positions[0]], field, label)
        whole = Subset.whole(grid).rejoined()
        whole.grid.check()
    except GeosegError as error:
        raise GeosegError(f"{label}: {error}") from None
    axes = (clock, grid.y, grid.x)
    storage = dict(zip(field.dims, field.encoding["chunksizes"], strict=False))
    used = [*rules.names.values(), *(positions or ())]
    granule = Granule(
        container,
        rules,
        {key: header.variables[key].dims for key in used},
        axes,
        {dim: _surface(header, dim, label) for dim in field.dims if dim not in axes},
        tuple(storage.get(axis, 1) for axis in axes),
        times,
        np.arange(field.sizes.get(clock, 1)),
        whole,
        {key: Packing.of(header.variables[key]) for key in positions or ()},
        {key: str(header.attrs[key]) for key in _TRAITS if key in header.attrs} | inherited([header.attrs]),
    )
    if not rules.attrs.get("units") and (
        units := _units(granule, named_as_sst(f"{name} {label}", field.attrs))
    ):
        field.attrs["units"] = units
        granule = replace(granule, rules=Rules.of(header, label, name, min_quality))
    return granule, frame


def _frame(header: xr.Dataset, field: xr.Variable, clock: Hashable) -> xr.Dataset:
    """The field with its unpacked horizontal coordinates and its grid mapping."""
    coords, wanted = {}, field.attrs.get("grid_mapping")
    for name, v in header.variables.items():
        if name in header.coords and v.ndim == 1 and v.dims[0] in field.dims and v.dims[0] != clock:
            packing, values = Packing.of(v), v.values
            if (packing.scale, packing.offset) != (1, 0):
                values = packing.scaled(values, np.float64)
            coords[name] = xr.Variable(v.dims, values, without_packing(v.attrs))
        elif v.ndim <= 1 and MAPPING_MARKS & v.attrs.keys() and (wanted == name or wanted not in header):
            coords[name] = xr.Variable((), np.int32(0), without_packing(v.attrs))
    plane = field[{clock: 0}] if clock is not None else field
    return xr.Dataset({"field": plane}, xr.Coordinates(coords, indexes={}))


def _swath_grid(lon: xr.Variable, field: xr.Variable, label: str) -> Grid:
    y, x = lon.dims[-2:]
    if not set(lon.dims) <= set(field.dims):
        raise GeosegError(
            f"its positions are on the axes {lon.dims}, and its field on {field.dims}. Match them."
        )
    if lon.sizes[y] * lon.sizes[x] > MOST_SWATH_PIXELS:
        raise GeosegError(
            f"a swath of {lon.shape} is past the limit of {MOST_SWATH_PIXELS:,} pixels. Split it."
        )
    return Grid(str(y), str(x), np.arange(float(lon.sizes[y])), np.arange(float(lon.sizes[x])))


def _surface(header: xr.Dataset, dim: Hashable, label: str) -> int:
    """The index to take on an axis that is neither time nor the map's."""
    if header.sizes[dim] == 1:
        return 0
    axis = header.variables.get(dim)
    named = str(dim).lower().startswith(_VERTICAL)
    if axis is not None and (named or "positive" in axis.attrs or axis.attrs.get("axis") == "Z"):
        return int(np.abs(axis.values).argmin())
    raise GeosegError(
        f"{label} has {header.sizes[dim]} layers along {dim!r}, which is neither time nor depth. If it is "
        "time, give it units such as 'days since 2024-01-01'; else pass the xarray Dataset to segment."
    )


def _units(granule: Granule, named: bool) -> str | None:
    """Tell kelvin from Celsius by the first values found, for a file that does not say."""
    name, packing = granule.rules.names["value"], granule.rules.packings["value"]
    height = max(granule.storage[1], 2**20 // granule.window.cols.size, 1)
    for step, top in product(range(min(granule.steps.size, 8)), range(0, granule.window.rows.size, height)):
        values = packing.unpack(
            granule.during(slice(step, step + 1)).raw([name], slice(top, top + height))[0]
        )
        if (values[np.isfinite(values)] != 0).any():
            return guessed_units(values, named)
    return None
