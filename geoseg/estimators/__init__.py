"""Estimators on NumPy arrays. They know nothing of xarray, dask or files."""
