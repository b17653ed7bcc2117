import numpy as np
import pytest
import xarray as xr

from geoseg.synthetic import meander


@pytest.fixture(scope="session")
def ocean():
    return meander(days=4, seed=1)


@pytest.fixture(scope="session")
def as_result():
    """Dress a gap-free field as a result, so that tracing is tested apart from the estimator."""

    def dress(field, uncertainty=0.1, units="degree_Celsius"):
        field = field.astype("float32").assign_attrs(units=units)
        status = xr.where(np.isnan(field), 3, 0).astype("int8")
        return xr.Dataset({"estimate": field, "uncertainty": 0 * field + uncertainty, "status": status})

    return dress
