"""Gap-free sea-surface temperature maps with sharp fronts and error bars.

Public names load on first use, so that importing geoseg and starting its command line stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from geoseg.errors import GeosegError

if TYPE_CHECKING:
    from geoseg.catalog import open_catalog
    from geoseg.classification import classify
    from geoseg.features import fronts, gulf_stream
    from geoseg.plots import plot
    from geoseg.readers import open_scene
    from geoseg.runs import run
    from geoseg.segmentation import segment
    from geoseg.validation import validate
    from geoseg.writers import write

__version__ = "0.1.0"

__all__ = [
    "GeosegError",
    "classify",
    "fronts",
    "gulf_stream",
    "open_catalog",
    "open_scene",
    "plot",
    "run",
    "segment",
    "validate",
    "write",
]

_HOMES = {
    "classify": "classification",
    "fronts": "features",
    "gulf_stream": "features",
    "open_catalog": "catalog",
    "open_scene": "readers",
    "plot": "plots",
    "run": "runs",
    "segment": "segmentation",
    "validate": "validation",
    "write": "writers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geoseg' has no attribute {name!r}")
    return getattr(import_module(f"geoseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_post_import_hook(lambda _: import_module("geoseg.accessor"), "xarray")
