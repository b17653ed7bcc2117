"""Whole archives and scheduled regions, run from recipes."""

from geoseg.runs.runner import run
from geoseg.runs.summary import Summary

__all__ = ["Summary", "run"]
