"""The Gaussian mixtures of Saeed, Karl, Nguyen and Rabiee, on plain arrays."""

from geoseg.mixtures.gaussian import MOST_CLASSES, Mixture, count_by_bic
from geoseg.mixtures.neighbourhood import Fit, Settings, fit

__all__ = ["MOST_CLASSES", "Fit", "Mixture", "Settings", "count_by_bic", "fit"]
