"""Variables as CF stores them: numbers, with attributes that say what they mean."""

import numpy as np
import xarray as xr


def encoded(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """Encode lazily. Floats stay as they are, so no value can wrap."""
    auxiliary = [name for name in dataset.coords if name not in dataset.dims and name != "crs"]
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    variables = {}
    for name, variable in dataset.variables.items():
        variable, kind = variable.copy(deep=False), variable.dtype.kind
        if kind == "b":
            variable = variable.astype(np.int8)
            variable.attrs["dtype"] = "bool"
        elif kind == "f" and variable.dtype.itemsize < 4:
            variable = variable.astype(np.float32)
        elif kind in "Mm" or (kind == "O" and hasattr(variable.values.flat[0], "calendar")):
            variable.attrs = {key: value for key, value in variable.attrs.items() if key != "units"}
            units = "seconds" if kind == "m" else "seconds since 1970-01-01"
            variable.encoding = {"units": units, "dtype": np.dtype("f8"), "_FillValue": None}
            if kind == "M":
                variable.encoding["calendar"] = "standard"
            variable = xr.conventions.encode_cf_variable(variable.to_base_variable(), name=name)
            variable.encoding = {}
        if name in dataset.data_vars and name not in bounds:
            if variable.dtype.kind == "f":
                variable.attrs["_FillValue"] = variable.dtype.type(np.nan)
            along = [
                str(other) for other in auxiliary if set(dataset.variables[other].dims) <= set(variable.dims)
            ]
            if along:
                variable.attrs["coordinates"] = " ".join(along)
        variables[str(name)] = variable
    return variables
