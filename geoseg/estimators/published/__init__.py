"""The algorithms of Schneider, Fieguth, Karl and Willsky (1997): one alternation and three solvers."""

from geoseg.estimators.published.alternation import Segmentation, Solver, alternate
from geoseg.estimators.published.markov import MOST_EXACT_PIXELS, Chain, Lattice
from geoseg.estimators.published.parameters import PRESETS, Parameters, choose, difference_sums, learn
from geoseg.estimators.published.quadtree import Quadtree

__all__ = [
    "MOST_EXACT_PIXELS",
    "PRESETS",
    "Chain",
    "Lattice",
    "Parameters",
    "Quadtree",
    "Segmentation",
    "Solver",
    "alternate",
    "choose",
    "difference_sums",
    "learn",
]
