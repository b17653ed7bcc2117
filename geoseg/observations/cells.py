"""The values of one block of a target grid's cells, from the source pixels that fall on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geoseg.grid import KM_PER_DEGREE, Grid
from geoseg.observations.coastline import sea_mask

_LEAST_COVER = 0.499  # a cell needs half a pixel's worth of observations, so clear areas do not grow
_SECOND = np.timedelta64(1_000_000_000, "ns")


@dataclass(frozen=True)
class Block:
    """Some cells of the target, and the part of a gridded source that lies under them."""

    source: Grid | None
    target: Grid
    rows: slice
    cols: slice

    @property
    def cells(self) -> Grid:
        return self.target.window(self.rows, self.cols)

    def sums(self, given: dict[str, NDArray], *layers: NDArray) -> Iterator[tuple[tuple, NDArray]]:
        """Splat (value, precision, delay), and yield the four sums at each index of the leading axes."""
        from geoseg.observations.splatting import splat  # numba takes a while to load

        cells, shape = self.cells, layers[0].shape
        if self.source is None:
            lon, lat = (given[name].reshape(-1, *shape[-2:])[0] for name in ("lon", "lat"))
        elif self.source.geographic:
            lon, lat = np.broadcast_arrays(self.source.xs, self.source.ys[:, None])
        else:
            lon, lat = self.source.lonlat(np.arange(shape[-2])[:, None], np.arange(shape[-1]))
        lines, period, width = slice(None), np.inf, self.target.shape[1]
        if self.target.geographic:
            period = 360 * width / float(np.ptp(self.target.lonlat(0, [-0.5, width - 0.5])[0]))
            lines = _lines_near(lat, cells, 3 * self.target.pixel_km / KM_PER_DEGREE)
        rows, cols = map(np.ascontiguousarray, self.target.index(lon[lines], lat[lines]))
        rows -= self.rows.start
        cols -= self.cols.start
        if self.target.periodic and not cells.periodic:
            cols -= period * np.rint((cols - cells.shape[1] / 2) / period)
        layers = tuple(np.broadcast_to(np.asarray(layer, float), shape) for layer in layers)
        for index in np.ndindex(shape[:-2]):
            value, precision, delay = (layer[index][lines] for layer in layers)
            sums = np.zeros((*cells.shape, 4))
            splat(rows, cols, period, value, precision, delay, sums)
            yield index, np.moveaxis(sums, -1, 0)


def _lines_near(lat: NDArray, cells: Grid, margin: float) -> slice:
    """The scan lines that come near some cells' latitudes, and their neighbours."""
    low, high = np.fmin.reduce(lat, 1), np.fmax.reduce(lat, 1)
    margin += 2 * np.fmax.reduce(np.abs(np.diff(low)), initial=0.0)
    near = np.flatnonzero((high >= cells.ys.min() - margin) & (low <= cells.ys.max() + margin))
    return slice(max(near[0] - 2, 0), near[-1] + 3) if near.size else slice(0, 0)


def averaged(block: Block, names: list[str], *arrays: NDArray) -> dict[str, NDArray]:
    """The weighted mean of the field, with its error and time."""
    given = dict(zip(names, arrays, strict=True))
    sst, precision, delay = given["sst"], np.ones(()), np.zeros(())
    error = given.get("observation_error", np.array(np.nan))
    if has_error := bool(np.isfinite(error).any()):
        precision = np.maximum(error.astype(float) ** -2, 1e-30)
        precision = np.where(np.isnan(precision), np.nanmean(precision), precision)
    if "pixel_time" in given:
        delay = np.nan_to_num((given["pixel_time"] - given["time"]) / _SECOND)
    shape = (*sst.shape[:-2], *block.cells.shape)
    out: dict[str, NDArray] = {
        name: np.full(shape, np.nan, given[name].dtype)
        for name in ("sst", "observation_error")
        if name in given
    }
    seconds = np.zeros(shape)
    for index, (cover, weight, total, late) in block.sums(given, sst, precision, delay):
        seen = cover >= _LEAST_COVER
        np.divide(total, weight, out=out["sst"][index], where=seen, casting="same_kind")
        if has_error:
            out["observation_error"][index][seen] = np.sqrt(cover[seen] / weight[seen])
        if "pixel_time" in given:
            np.divide(late, weight, out=seconds[index], where=seen)
    if "pixel_time" in given:
        out["pixel_time"] = given["time"] + np.rint(seconds * 1e3).astype(np.int64) * (_SECOND // 1000)
    return out


def majority(block: Block, names: list[str], *arrays: NDArray) -> dict[str, NDArray]:
    """Where most of a mask is true. Beyond the source there is no ice, and the coastline tells the sea."""
    name, mask = names[0], arrays[0]
    out = np.zeros((*mask.shape[:-2], *block.cells.shape), bool)
    if name == "sea" or mask.any():
        for index, (cover, weight, total, _) in block.sums(
            dict(zip(names, arrays, strict=True)), mask, np.ones(()), np.zeros(())
        ):
            covered = cover >= _LEAST_COVER / 2
            out[index] = covered & (2 * total >= weight)
            if name == "sea" and not covered.all():
                out[index] |= ~covered & sea_mask(block.target, block.rows, block.cols)
    return {name: out}
