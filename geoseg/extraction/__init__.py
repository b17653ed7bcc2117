"""Series from a result: at points, along a line, and as means over regions."""

from geoseg.extraction.series import extract

__all__ = ["extract"]
