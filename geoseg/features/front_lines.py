"""Front pixels joined into lines, with their length, strength and warm side."""

from functools import partial

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import NDArray

from geoseg.features.frames import map_frames, times_of
from geoseg.features.front_maps import NAMES, axis_signs
from geoseg.grid import KM_PER_DEGREE, Grid
from geoseg.tracing.ridges import ridge_lines

FEWEST_POINTS = 5
COMPASS = np.array(["N", "NE", "E", "SE", "S", "SW", "W", "NW"])


def front_lines(maps: xr.Dataset, min_length: float) -> pd.DataFrame:
    """The table that `Fronts.lines` describes."""
    grid = Grid.of(maps)
    times = np.array(times_of(maps, grid), "datetime64[ns]")
    frames = list(map_frames(partial(_lines, grid, min_length), maps, list(NAMES), grid))
    if not frames:
        return pd.DataFrame()
    table = {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}
    shapes = table.pop("geometry")
    return pd.DataFrame(
        {
            "time": np.repeat(times, [len(frame["geometry"]) for frame in frames]),
            **table,
            "warm_side": COMPASS[np.rint(table["warm_bearing"] / 45).astype(int) % 8],
            "geometry": shapes,
        }
    )


def _lines(grid: Grid, min_length: float, *maps: NDArray) -> dict[str, NDArray]:
    size, along_y, along_x, probability, front, clear = maps
    # On a global grid, start at the column with fewest fronts, so that the file's seam cuts none.
    turn = int(front.sum(0).argmin()) if grid.periodic else 0
    if turn:
        size, along_y, along_x, probability, front, clear = (np.roll(field, -turn, 1) for field in maps)
    size = np.ascontiguousarray(size)
    pixels, points, starts = ridge_lines(front, size, along_y, along_x, axis_signs(grid))
    counts = np.diff(starts)
    keep = np.repeat(counts >= FEWEST_POINTS, counts)
    pixels, points, counts = pixels[keep], points[keep], counts[counts >= FEWEST_POINTS]
    line = np.repeat(np.arange(len(counts)), counts)
    x, y = grid.lonlat(points[:, 0], points[:, 1] + turn)
    if grid.mapping:
        x = np.unwrap(x, period=360)
    east, north = np.diff(x), np.diff(y)
    if grid.georeferenced:
        east, north = KM_PER_DEGREE * east * np.cos(np.radians(y[1:] - north / 2)), KM_PER_DEGREE * north
    joined = line[1:] == line[:-1]

    def along(steps: NDArray) -> NDArray:
        return np.bincount(line[1:], steps * joined, len(counts))

    def mean(field: NDArray) -> NDArray:
        return np.bincount(line, field.ravel()[pixels], len(counts)) / counts

    length = along(np.hypot(east, north))
    table = {
        "length_km" if grid.georeferenced else "length": length,
        "strength": mean(size),
        "probability": mean(probability),
        "observed_fraction": mean(clear),
        "warm_bearing": np.degrees(np.arctan2(along(north), -along(east))) % 360,
        "geometry": shapely.linestrings(x, y, indices=line) if len(line) else np.empty(0, object),
    }
    return {name: values[length >= min_length] for name, values in table.items()}
