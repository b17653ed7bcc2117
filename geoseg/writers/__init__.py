"""Results to files that other tools read."""

from geoseg.writers.formats import write

__all__ = ["write"]
