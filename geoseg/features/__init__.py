"""Fronts, walls and rings, found in a result of `geoseg.segment`."""

from geoseg.features.corridor import CORRIDORS, GULF_STREAM, Corridor
from geoseg.features.currents import gulf_stream
from geoseg.features.front_detection import Fronts, fronts
from geoseg.features.stream import GulfStream, Ring, Wall

__all__ = [
    "CORRIDORS",
    "GULF_STREAM",
    "Corridor",
    "Fronts",
    "GulfStream",
    "Ring",
    "Wall",
    "fronts",
    "gulf_stream",
]
