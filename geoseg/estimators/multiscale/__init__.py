"""The default estimator: a pyramid with front-following relaxation.

`summarise` reduces blocks of pixels, `prepare` turns a scene's summary into a view, `solve` makes one time's
context from the views near it, and `refine` gives each block its result.
"""

from geoseg.estimators.multiscale.context import Context, solve
from geoseg.estimators.multiscale.glimpse import Glimpse
from geoseg.estimators.multiscale.pixels import FIELDS, HALO, Window, refine
from geoseg.estimators.multiscale.settings import Parameters, Sheet
from geoseg.estimators.multiscale.summary import PATCH, Block, Summary, summarise
from geoseg.estimators.multiscale.view import View, prepare

__all__ = [
    "FIELDS",
    "HALO",
    "PATCH",
    "Block",
    "Context",
    "Glimpse",
    "Parameters",
    "Sheet",
    "Summary",
    "View",
    "Window",
    "prepare",
    "refine",
    "solve",
    "summarise",
]
