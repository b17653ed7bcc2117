"""`segment` on labelled data: its units, its times and its tiles."""

from geoseg.segmentation.labelled import parameter_names, segment
from geoseg.segmentation.schedule import TIME_WINDOW

__all__ = ["TIME_WINDOW", "parameter_names", "segment"]
