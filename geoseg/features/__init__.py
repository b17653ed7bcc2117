"""Fronts, walls and rings, found in a result of `geoseg.segment`."""

from geoseg.features.corridor import CORRIDORS, GULF_STREAM, Corridor
from geoseg.features.currents import Eddies, GulfStream, eddies, gulf_stream
from geoseg.features.front_detection import Fronts, fronts
from geoseg.features.rings import Ring
from geoseg.features.walls import Wall

__all__ = [
    "CORRIDORS",
    "GULF_STREAM",
    "Corridor",
    "Eddies",
    "Fronts",
    "GulfStream",
    "Ring",
    "Wall",
    "eddies",
    "fronts",
    "gulf_stream",
]
