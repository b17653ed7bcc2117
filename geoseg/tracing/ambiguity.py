"""Where cloud could be hiding the stream itself, so that the front that was traced may be another."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from geoseg.tracing.chart import View
from geoseg.tracing.lines import lengths_along, right_normals, smoothed
from geoseg.tracing.rings import Outline
from geoseg.tracing.settling import Trace
from geoseg.tracing.stencils import sample
from geoseg.tracing.walls import Sides

LOOKOUTS = np.array([60.0, 120.0, 180.0, 240.0, 300.0])  # km to the cold side
STRETCH = 150.0  # km of wall over which the doubt is averaged
CLOSING = 0.5  # km by which a hidden stream may near the traced front, for each km along it


def hidden_reach(view: View, north: Trace, sides: Sides) -> NDArray:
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


def doubted(wall: Trace | str, north: Trace, reach: NDArray) -> Trace | str:
    """The wall, inferred and with a wider error where it is abreast of a doubtful north wall."""
    if isinstance(wall, str) or not reach.any():
        return wall
    reach = reach[KDTree(north.points).query(wall.points)[1]]
    return replace(wall, error=np.hypot(wall.error, reach / 2), observed=wall.observed & (reach == 0))


def on_a_sure_side(rings: list[Outline], north: Trace, reach: NDArray, cell: float) -> list[Outline]:
    """The rings, less the warm ones that would lie on the warm side of a hidden stream."""
    return [
        ring
        for ring in rings
        if ring.contrast < 0 or (np.hypot(*(north.points - ring.centre).T) * cell >= reach).all()
    ]
