"""Usable observations from labelled data: screening, units, land and gridding."""

from geoseg.observations.extents import covering
from geoseg.observations.quantities import quantity_of
from geoseg.observations.regridding import regrid
from geoseg.observations.screening import screen
from geoseg.observations.units import convert, is_temperature, kelvin_per_unit

__all__ = ["convert", "covering", "is_temperature", "kelvin_per_unit", "quantity_of", "regrid", "screen"]
