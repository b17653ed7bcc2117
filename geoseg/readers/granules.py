"""One file, understood from its header: what to read, where and when it lies, and how to screen it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.axes import pixel_positions, stray_axes, surface_level
from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.observations import dating
from geoseg.observations.coastline import sea_mask
from geoseg.observations.metadata import Stated
from geoseg.observations.packing import Packing, without_packing
from geoseg.observations.products import AmbiguousVariable, chosen_field, fields_of
from geoseg.observations.rules import Rules
from geoseg.observations.swaths import Pass, pass_of
from geoseg.projections import MAPPING_MARKS
from geoseg.provenance import inherited
from geoseg.readers.bands import restacked
from geoseg.readers.containers import MOST_SWATH_PIXELS, Container
from geoseg.readers.positions import Positions
from geoseg.readers.windows import Indices, Subset, runs
from geoseg.times import iso

_SAMPLED_STEPS, _SAMPLED_PIXELS = 8, 2**20


@dataclass(frozen=True, eq=False)
class Granule:
    """A file's chosen field, at the chosen `steps` of its times or undated layers, and within `window`.

    `dims` holds the axes of each variable to be read, and `levels` the index taken on any further axis.
    `storage` is the size of the file's own chunks in time, rows and columns. `positions` locate the pixels
    of a swath or a curvilinear grid, and `swath` tells the two apart.
    """

    container: Container
    rules: Rules
    dims: dict[Hashable, tuple[Hashable, ...]]
    axes: tuple[Hashable | None, Hashable, Hashable]
    levels: dict[Hashable, int]
    storage: tuple[int, ...]
    times: NDArray | None
    steps: Indices
    window: Subset
    positions: Positions | None
    swath: Pass | None
    provenance: dict[str, str]

    @property
    def start(self) -> tuple[str, int]:
        """Its earliest time, in a form that sorts whatever the calendar."""
        if self.times is None:
            return "", 0
        first = self.times.min()
        return iso(first), int(first.astype(np.int64)) if self.times.dtype.kind == "M" else 0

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

    def screened(self, rows: slice, cols: slice, tally: Counter | None = None) -> dict[str, NDArray]:
        """Read and screen a block of the window."""
        names, grid = self.rules.inputs, self.window.grid
        coast = (lambda surely: ~sea_mask(grid, rows, cols, surely)) if grid.georeferenced else None
        raw = self.raw(list(names.values()), rows, cols)
        return self.rules.apply(dict(zip(names, raw, strict=True)), coast, tally)

    def lonlat(self) -> NDArray[np.float32]:
        """A swath's longitudes and latitudes, as (2, row, column)."""
        assert self.positions
        if self.positions.ties:
            return self.positions.between_ties(self.container, self.window.rows, self.window.cols)
        packings = self.positions.packings
        raw = self.during(slice(1)).raw(list(packings))
        return np.stack([packing.unpack(v[0]) for packing, v in zip(packings.values(), raw, strict=True)])


def open_granule(
    container: Container,
    header: xr.Dataset,
    variable: str | None,
    min_quality: int | None,
    stated: Stated,
    layers_before: int = 0,
) -> tuple[Granule, xr.Dataset]:
    """Return the whole of a file as a granule, and its coordinates.

    `layers_before` is the number of layers in the files before it, which have used that many stated dates.
    """
    container, header = restacked(container, header)
    label = container.label
    try:
        name = chosen_field(header, variable, label)
    except AmbiguousVariable:
        # If nothing can be read, that is the fault to report.
        first = fields_of(header)[0]
        container.read([(first, (slice(0, 1),) * header.variables[first].ndim)])
        raise
    field = header.variables[name]
    clock = dating.time_axis(header, field)
    if not field.size or len(set(field.dims) - {clock}) < 2:
        raise GeosegError(
            f"{name!r} in {label} is not a map: its sizes are {dict(field.sizes)}. Choose another."
        )
    frame = _frame(header, field, clock)
    try:
        grid, positions = Grid.of(frame), None
        if not grid.georeferenced and (names := pixel_positions(header, field)):
            positions = Positions.of(container, header, names, field)
            grid = _swath_grid(field, *positions.axes)
        whole = Subset.whole(grid).rejoined()
        whole.grid.check()
    except GeosegError as error:
        raise GeosegError(f"{label}: {error}") from None
    layers, levels = _layers(header, field, clock, grid, label)
    axes = (layers, grid.y, grid.x)
    storage = dict(zip(field.dims, field.encoding["chunksizes"], strict=False))
    when = _dating(container, header, field, layers, stated, layers_before)
    rules = Rules.of(
        header, label, name, min_quality, stated, lambda _: _samples(container, name, field, axes, levels)
    )
    if when.days:
        rules = replace(rules, attrs=rules.attrs | {"composite_days": when.days})
    granule = Granule(
        container=container,
        rules=rules,
        dims={
            key: header.variables[key].dims
            for key in (*rules.names.values(), *(positions.packings if positions else ()))
        },
        axes=axes,
        levels=levels | rules.mask_levels,
        storage=tuple(storage.get(axis, 1) for axis in axes),
        times=when.times,
        steps=np.arange(field.sizes.get(layers, 1)),
        window=whole,
        positions=positions,
        swath=pass_of(header, rules) if positions else None,
        provenance=inherited([header.attrs]),
    )
    return granule, frame


def _layers(
    header: xr.Dataset, field: xr.Variable, clock: Hashable | None, grid: Grid, label: str
) -> tuple[Hashable | None, dict[Hashable, int]]:
    """The axis along which a field is a stack, if it is one, and the index to take on each further axis."""
    levels = {dim: surface_level(header, dim) for dim in field.dims if dim not in (clock, grid.y, grid.x)}
    stacked = [dim for dim, level in levels.items() if level is None]
    if stacked and clock is not None and field.sizes[clock] == 1:  # as NCO leaves files that it has joined
        levels[clock], clock = 0, None
    if len(stacked) + (clock is not None) > 1:
        raise GeosegError(
            f"{label} has {header.sizes[stacked[-1]]} layers along {stacked[-1]!r}, which is neither its "
            "time nor depth. Open it with xarray, and pass the Dataset to segment."
        )
    return (*stacked, clock)[0], {dim: level for dim, level in levels.items() if level is not None}


def _dating(
    container: Container,
    header: xr.Dataset,
    field: xr.Variable,
    layers: Hashable | None,
    stated: Stated,
    layers_before: int,
) -> dating.Dating:
    """A field's times: the user's, else a variable's, else for a single map those of its labels."""
    label, count = container.label, field.sizes.get(layers, 1)
    if stated.dates is not None:
        names = field.attrs.get("band_names", [label] * count)
        return dating.Dating(dating.stated_times(stated.dates, names, layers_before, label))

    def read(name: Hashable) -> NDArray:
        return container.read([(name, (slice(None),) * header.variables[name].ndim)])[0]

    if count == 1 and (labelled := dating.from_labels(label, header.attrs, field.attrs)).times is not None:
        # Tools that must have a time axis give a map without one a dummy, such as the year 1.
        with suppress(GeosegError):
            found = dating.from_variable(header, field, label, read)
            if found.times is not None and (found.times.dtype.kind == "M" or found.times[0].year > 1):
                return found
        return labelled
    found = dating.from_variable(header, field, label, read)
    return found if found.times is not None and found.times.size == count else dating.Dating()


def _samples(
    container: Container, name: Hashable, field: xr.Variable, axes: tuple, levels: dict[Hashable, int]
) -> Iterator[NDArray]:
    """A field's stored numbers in bands of rows, from its first few layers."""
    layers, y, x = axes
    chunk = dict(zip(field.dims, field.encoding["chunksizes"], strict=False)).get(y, 1)
    height = max(chunk, _SAMPLED_PIXELS // field.sizes[x], 1)
    steps = range(min(field.sizes.get(layers, 1), _SAMPLED_STEPS))
    for step, top in product(steps, range(0, field.sizes[y], height)):
        box = {dim: slice(level, level + 1) for dim, level in {**levels, layers: step}.items()}
        box |= {y: slice(top, min(top + height, field.sizes[y])), x: slice(0, field.sizes[x])}
        yield container.read([(name, tuple(box[dim] for dim in field.dims))])[0]


def _frame(header: xr.Dataset, field: xr.Variable, clock: Hashable) -> xr.Dataset:
    """The field with its unpacked horizontal coordinates and its grid mapping."""
    coords, wanted = {}, field.attrs.get("grid_mapping")
    for name, v in (dict(header.variables) | stray_axes(header, field)).items():
        if name in header.coords and v.ndim == 1 and v.dims[0] in field.dims and v.dtype.kind in "fiu":
            packing, values = Packing.of(v), v.values
            if (packing.scale, packing.offset) != (1, 0):
                values = packing.scaled(values, np.float64)
            coords[name] = xr.Variable(v.dims, values, without_packing(v.attrs))
        elif v.ndim <= 1 and MAPPING_MARKS & v.attrs.keys() and (wanted == name or wanted not in header):
            coords[name] = xr.Variable((), np.int32(0), without_packing(v.attrs))
    plane = field[{clock: 0}] if clock is not None else field
    return xr.Dataset({"field": plane}, xr.Coordinates(coords, indexes={}))


def _swath_grid(field: xr.Variable, y: Hashable, x: Hashable) -> Grid:
    shape = field.sizes[y], field.sizes[x]
    if shape[0] * shape[1] > MOST_SWATH_PIXELS:
        raise GeosegError(f"a swath of {shape} is past the limit of {MOST_SWATH_PIXELS:,} pixels. Split it.")
    return Grid(str(y), str(x), np.arange(float(shape[0])), np.arange(float(shape[1])))
