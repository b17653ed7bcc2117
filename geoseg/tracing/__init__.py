"""Fronts, walls and rings found in NumPy arrays. `geoseg.features` gives them coordinates and units."""
