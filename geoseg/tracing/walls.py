"""The two walls of a warm current: the sharp one on its cold side, and the weak one on its warm side.

Each is the cheapest path on the chart, which is then settled onto the scene's own pixels.
Lengths are in km, temperatures in K and slopes in K/km.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from geoseg.compiling import compiled
from geoseg.tracing.chart import SECTION, ChartedMap
from geoseg.tracing.lines import (
    evenly_spaced,
    lengths_along,
    nearest_on_line,
    onward,
    right_normals,
    smoothed,
)
from geoseg.tracing.paths import FAINTEST_SLOPE, SHORTEST, WallLine, cheapest_path, settle
from geoseg.tracing.stencils import Field, sample, slopes, smooth

FASTEST_COOLING = 0.005  # of the core, along the stream
TEXTURE = 0.08  # of the steepest slopes
SMOOTHED_BELOW = 20.0  # coarser cells are smooth enough as they are
# How far the logarithm of the width may stray to follow a front, and where there is none to follow.
WIDTH_SPREAD, BLIND_SPREAD = 0.35, 0.15
CORNER, FORGIVEN = 200.0, 0.8  # of up to this distance, this share is forgiven a wall that leaves the scene
WIDTHS = (40.0, 200.0)  # that the warm core may have
LOOKOUTS = np.array([60.0, 120.0, 180.0, 240.0, 300.0])  # km to the cold side
STRETCH = 150.0  # km of wall over which the doubt is averaged
CLOSING = 0.5  # km by which a hidden stream may near the traced front, for each km along it


@dataclass(frozen=True)
class StreamCoordinates:
    """Each cell's distance `along` the north wall and `across` it to the warm side, and the way outward."""

    along: Field
    across: Field
    away_y: Field
    away_x: Field

    @classmethod
    def of(cls, wall: WallLine, view: ChartedMap) -> "StreamCoordinates":
        line = smoothed(wall.points, 4)
        # Where the north wall leaves the scene, the south wall may run on further.
        for _ in range(2):
            if np.isnan(sample(view.coarse, onward(line, 4))[0]):
                line = np.concatenate([line, onward(line, WIDTHS[1] / view.chart.cell)])
            line = line[::-1].copy()
        line = evenly_spaced(line, 1.2)
        along, across, *away = nearest_on_line(line, right_normals(line), *view.coarse.shape)
        return cls(along * view.chart.cell, across * view.chart.cell, *away)


def north_wall(view: ChartedMap, least_contrast: float) -> WallLine | str:
    """The front next to the warmest water, or the reason that there is none."""
    chart, field = view.chart, view.coarse
    # The shelf front is often the steeper, but it lies in water much colder than the core.
    weight = _nearness_to_core(smooth(field), chart.sections) / chart.cell
    slope_y, slope_x = (np.where(weight > 0, slope * weight, 0) for slope in slopes(field))
    steepness = np.sqrt(slope_y * slope_y + slope_x * slope_x)
    # Beside a sharp wall the sea's texture is steep too, and must not lead the path on.
    faintest = np.float32(max(FAINTEST_SLOPE, TEXTURE * np.partition(steepness, -20, None)[-20]))
    toll = _progress(np.where(steepness > faintest, chart.downstream, np.nan), chart.rim) / (
        chart.cell * faintest
    )
    wall = settle(view, cheapest_path(slope_y, slope_x, faintest / 6 + 0 * chart.downstream, toll), 1)
    if wall is None:
        return f"no front runs {SHORTEST:g} km along the corridor with warm water on the expected side"
    return _if_distinct(wall, max(least_contrast, round(1.5 * wall.uncertainty, 2)))


def south_wall(view: ChartedMap, sides: StreamCoordinates, least_contrast: float) -> WallLine | str:
    """The front on the far side of the warm core, or the reason that there is none.

    Where it fades, it is carried on at the width that the stream has elsewhere.
    """
    cell = view.chart.cell
    band = (sides.across > WIDTHS[0]) & (sides.across < WIDTHS[1]) & np.isfinite(sides.along)
    band[0] = band[-1] = band[:, 0] = band[:, -1] = False
    cells = np.flatnonzero(band)
    field = smooth(view.coarse) if cell < SMOOTHED_BELOW else view.coarse
    slope_y, slope_x = (slope.take(cells) / -cell for slope in slopes(field))
    known = np.isfinite(slope_y)
    if not known.any():
        return "the scene does not reach across the stream"
    slope_y[~known] = slope_x[~known] = 0
    across = sides.across.take(cells)
    cooling = slope_y * sides.away_y.take(cells) + slope_x * sides.away_x.take(cells)
    bins = (across / cell).astype(int)
    counts = np.bincount(bins, known)
    profile = np.bincount(bins, np.maximum(cooling, 0)) / (counts + 0.2 * counts.max())
    middles = np.bincount(bins, across * known) / np.maximum(counts, 1)
    width = max(float(np.average(middles, weights=profile**4 + 1e-30)), WIDTHS[0])
    unusual = -0.5 * np.square(np.log(across / width))
    weight = np.exp(unusual / WIDTH_SPREAD**2)
    # Beyond the scene the front is taken to go on, so that the path does not cling to the edge.
    ease = np.where(known, FAINTEST_SLOPE, max(profile.max(), FAINTEST_SLOPE)) * np.exp(
        unusual / BLIND_SPREAD**2
    )
    toll = sides.along.take(cells) * (3 / (cell * FAINTEST_SLOPE))
    costs = np.full((4, *band.shape), np.nan, np.float32)
    costs.reshape(4, -1)[:, cells] = slope_y * weight, slope_x * weight, ease + 0.1 * FAINTEST_SLOPE, toll
    wall = settle(view, cheapest_path(*costs), -1)
    if wall is None:
        return f"the scene holds less than {SHORTEST:g} km of the stream's warm side"
    return _if_distinct(wall, least_contrast)


def _progress(downstream: Field, rim: NDArray) -> Field:
    """Count a wall that leaves the scene as nearly whole, or it would turn aside for a farther corner."""
    first, last = np.fmin.reduce(downstream, None), np.fmax.reduce(downstream, None)
    at_rim = downstream[rim]
    forgone = np.where(at_rim - first < last - at_rim, first, last) - at_rim
    downstream[rim] += FORGIVEN * np.clip(forgone, -CORNER, CORNER)
    return downstream


def _if_distinct(wall: WallLine, least: float) -> WallLine | str:
    if wall.contrast >= least:
        return wall
    return f"the contrast across the best front is {max(wall.contrast, 0):.2f} K, below {least:g} K"


@compiled(error_model="numpy")
def _nearness_to_core(field: Field, sections: NDArray) -> Field:
    """1 in the warmest water abreast, and a half at 4 K below it, or at a third of the range if less."""
    values, section = field.ravel(), sections.ravel()
    count = 0
    for k in section:
        count = max(count, k + 1)
    warmest, coldest = np.full(count, -1e4), np.full(count, 1e4)
    for cell, k in enumerate(section):
        if k >= 0 and values[cell] == values[cell]:
            warmest[k], coldest[k] = max(warmest[k], values[cell]), min(coldest[k], values[cell])
    # A section that cloud or the scene's edge has cut off from the core borrows it from its neighbours.
    for step in range(1, count):
        for k, other in ((step, step - 1), (count - 1 - step, count - step)):
            warmest[k] = max(warmest[k], warmest[other] - FASTEST_COOLING * SECTION)
            coldest[k] = min(coldest[k], coldest[other] + FASTEST_COOLING * SECTION)
    weight = np.zeros(len(values), np.float32)
    for cell, k in enumerate(section):
        if k >= 0 and values[cell] == values[cell]:
            depth = (warmest[k] - values[cell]) / min(max((warmest[k] - coldest[k]) / 3, 1.0), 4.0)
            weight[cell] = 1 / (1 + depth * depth * depth * depth)
    return weight.reshape(field.shape)


def hidden_reach(view: ChartedMap, north: WallLine, sides: StreamCoordinates) -> NDArray:
    """How far, km, to the cold side of each point unseen water may be as warm as its warm side."""
    normals = right_normals(smoothed(north.points, 8))[::3] / view.chart.cell
    points = north.points[::3]
    beyond = points[:, None] - normals[:, None] * LOOKOUTS[:, None]
    uncertainty, clear = view.quality(beyond)
    estimate, warm = sample(view.coarse, beyond), sample(view.coarse, points + 25 * normals)[:, None]
    apart = sample(sides.across, beyond) < -0.7 * LOOKOUTS[0]  # from the next meander of this same wall
    unseen = LOOKOUTS * (apart & ~clear & np.isfinite(estimate))
    along = lengths_along(north.points)[::3] * view.chart.cell
    count = max(round(STRETCH * len(points) / along[-1]), 1)
    reach = (unseen * ((estimate < warm) & (estimate + 2 * uncertainty > warm))).max(1)
    reach = uniform_filter1d(reach, count)
    # A stream cannot jump, so the doubt runs on along the wall for as long as cloud could hide it.
    carried = (reach - CLOSING * abs(along[:, None] - along)).max(1)
    reach = np.maximum(reach, np.minimum(carried, uniform_filter1d(unseen.max(1), count)))
    reach = reach.repeat(3)[: len(north.points)]
    return np.where(reach > LOOKOUTS[0], reach, 0)


def doubted(wall: WallLine | str, north: WallLine, reach: NDArray) -> WallLine | str:
    """The wall, inferred and with a wider error where it is abreast of a doubtful north wall."""
    if isinstance(wall, str) or not reach.any():
        return wall
    reach = reach[KDTree(north.points).query(wall.points)[1]]
    return replace(wall, error=np.hypot(wall.error, reach / 2), observed=wall.observed & (reach == 0))
