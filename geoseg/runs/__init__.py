"""Whole archives and scheduled regions, run from recipes."""

from typing import TYPE_CHECKING, Any

from geoseg.runs.summary import Summary

if TYPE_CHECKING:
    from geoseg.runs.runner import run

__all__ = ["Summary", "run"]


def __getattr__(name: str) -> Any:
    """`geoseg segment` needs the cluster but not the recipes, which are slow to import."""
    if name != "run":
        raise AttributeError(name)
    from geoseg.runs.runner import run

    return run
