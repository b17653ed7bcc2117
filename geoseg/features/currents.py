"""Traces the walls and rings of a boundary current in a result."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geoseg.errors import GeosegError
from geoseg.features.corridor import GULF_STREAM, Corridor, LocatedChart, locate_chart
from geoseg.features.frames import map_frames, result_fields, times_of
from geoseg.features.identities import Register, Sighting, day_of
from geoseg.features.stream import WALL_KINDS, GulfStream, Ring, Wall
from geoseg.grid import Grid, time_dim
from geoseg.observations import is_temperature, kelvin_per_unit
from geoseg.status import Status
from geoseg.tracing.chart import Chart, ChartedMap
from geoseg.tracing.lines import lengths_along
from geoseg.tracing.paths import WallLine
from geoseg.tracing.rings import RingOutline, find_rings, on_a_sure_side
from geoseg.tracing.walls import StreamCoordinates, doubted, hidden_reach, north_wall, south_wall

SOUTH_WALL_SHARE = 0.25  # of the least contrast


def gulf_stream(
    result: xr.Dataset,
    *,
    corridor: Corridor | str = GULF_STREAM,
    previous: GulfStream | Mapping[str, Any] | None = None,
    min_contrast: float = 1.0,
) -> GulfStream:
    """WallLine the north wall, the south wall and the rings at each time.

    Parameters
    ----------
    result : xarray.Dataset
        From `geoseg.segment`, for a temperature on a georeferenced grid. A lazy one is computed a few
        times at once.
    corridor : Corridor or {"gulf_stream", "kuroshio", "agulhas"}
        Where to look, and which side is warm.
    previous : GulfStream or dict, optional
        An earlier return value, or its GeoJSON. Rings that it holds keep their numbers.
    min_contrast : float
        The least step in temperature, K, that makes a north wall or a ring. A south wall needs a quarter.

    Returns
    -------
    GulfStream
        A wall that cannot be found is "undetermined", and gives the reason.

    Examples
    --------
    >>> import geoseg, geoseg.synthetic
    >>> walls = geoseg.gulf_stream(geoseg.segment(geoseg.synthetic.meander(days=2, cloud=0.1).sst))
    >>> walls
    north wall at 2 and south wall at 2 of 2 times; 2 warm and 2 cold rings
    """
    fields = result_fields(result)
    grid = Grid.of(fields)
    if not grid.georeferenced:
        raise GeosegError("the result has no place on the Earth. Give it longitudes and latitudes, or a CRS.")
    if not is_temperature(fields.estimate):
        units = fields.estimate.attrs.get("units")
        raise GeosegError(f"walls are traced in temperature, but the units are {units!r}. Give K, °C or °F.")
    if not 0 < min_contrast < np.inf:
        raise GeosegError(f"min_contrast is {min_contrast}. Give a number of kelvin above zero.")
    register = Register(previous.__geo_interface__ if isinstance(previous, GulfStream) else previous)
    if (time := time_dim(fields)) and not fields.indexes[time].is_monotonic_increasing:
        fields = fields.sortby(time)
    times = times_of(fields, grid)
    if backward := {
        d: slice(None, None, -1) for d, v in ((grid.y, grid.ys), (grid.x, grid.xs)) if v[0] > v[-1]
    }:
        fields = fields.isel(backward)
        grid = Grid.of(fields)

    plane = locate_chart(grid, Corridor.named(corridor) if isinstance(corridor, str) else corridor)
    north, south, rings = [], [], []
    if isinstance(plane, str):
        north, south = ([Wall(kind, when, plane) for when in times] for kind in WALL_KINDS)
    else:
        work = partial(_trace, plane.chart, np.float32(kelvin_per_unit(fields.estimate)), min_contrast)
        traces = map_frames(work, fields.isel(plane.window), ["estimate", "uncertainty", "status"], grid)
        for when, (cold_side, warm_side, outlines) in zip(times, traces, strict=True):
            north.append(_wall(WALL_KINDS[0], when, cold_side, plane))
            south.append(_wall(WALL_KINDS[1], when, warm_side, plane))
            rings += _rings(when, outlines, plane, register)
    return GulfStream(north, south, rings, register.memory(day_of(times[-1] if times else None)))


def _trace(
    chart: Chart, kelvin: np.float32, least: float, estimate: NDArray, uncertainty: NDArray, status: NDArray
) -> tuple[WallLine | str, WallLine | str, list[RingOutline]]:
    scaled = (np.multiply(field, kelvin, dtype=np.float32, order="C") for field in (estimate, uncertainty))
    view = ChartedMap(chart, next(scaled), next(scaled), status == Status.OBSERVED)
    if not np.isfinite(view.coarse + chart.downstream).any():
        reason = "there is no estimate in the corridor: it is land or ice, or was never seen clear"
        return reason, reason, []
    north = north_wall(view, least)
    if isinstance(north, str):
        return north, "the north wall is undetermined", find_rings(view, None, least)
    sides = StreamCoordinates.of(north, view)
    south, reach = south_wall(view, sides, SOUTH_WALL_SHARE * least), hidden_reach(view, north, sides)
    rings = on_a_sure_side(find_rings(view, sides, least), north, reach, chart.cell)
    return doubted(north, north, reach), doubted(south, north, reach), rings


def _wall(kind: str, time: np.datetime64 | None, trace: WallLine | str, plane: LocatedChart) -> Wall:
    if isinstance(trace, str):
        return Wall(kind, time, trace)
    lon, lat = plane.lonlat(trace.points).T
    length = float(lengths_along(trace.points)[-1] * plane.chart.cell)
    return Wall(kind, time, None, lon, lat, trace.error, trace.observed, trace.slope, trace.contrast, length)


def _rings(
    time: np.datetime64 | None, outlines: list[RingOutline], plane: LocatedChart, register: Register
) -> list[Ring]:
    rings, sightings = [], []
    for found in outlines:
        kind = "warm_ring" if found.contrast > 0 else "cold_ring"
        places = plane.lonlat(np.vstack([found.centre, found.points]))
        lon, lat = places[0].tolist()
        measures = found.radius, found.contrast, found.error, found.observed
        rings.append(Ring(kind, time, 0, (lon, lat), places[1:], *measures))
        sightings.append(Sighting(kind, day_of(time), lon, lat, found.radius))
    return [
        replace(ring, id=number) for ring, number in zip(rings, register.identify(sightings), strict=True)
    ]
