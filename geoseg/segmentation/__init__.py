"""`segment` on labelled data: its units, its times and its tiles."""

from geoseg.estimators.multiscale import Model
from geoseg.segmentation.labelled import segment
from geoseg.segmentation.methods import DEFAULT_METHOD, METHODS, chosen_method
from geoseg.segmentation.schedule import TIME_WINDOW, input_span

__all__ = ["DEFAULT_METHOD", "METHODS", "TIME_WINDOW", "Model", "chosen_method", "input_span", "segment"]
