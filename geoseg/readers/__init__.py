"""Files as they are delivered, read into lazy, screened scenes."""

from geoseg.readers.scenes import NothingSelected, open_scene
from geoseg.readers.sources import expand

__all__ = ["NothingSelected", "expand", "open_scene"]
