"""Skill on the user's own data: hide real pixels under real clouds, and score what comes back."""

from geoseg.validation.crossvalidation import validate
from geoseg.validation.report import Report

__all__ = ["Report", "validate"]
