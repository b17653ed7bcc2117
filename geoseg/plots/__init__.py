"""Pictures, animations and web pages of a result."""

from geoseg.plots.pictures import plot

__all__ = ["plot"]
