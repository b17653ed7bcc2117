"""Classes of pixels, such as water masses or tissues."""

from geoseg.classification.classes import classify

__all__ = ["classify"]
