import numpy as np
import pytest
import xarray as xr

import geoseg
from geoseg.synthetic import meander


@pytest.fixture(scope="session")
def result():
    ocean = meander((96, 128), days=3, cloud=0.3, seed=1, bbox=(-76, 33, -62, 41))
    estimate = ocean.truth.where((ocean.lon > -74) | (ocean.lat < 40))
    status = xr.where(estimate.isnull(), 3, ocean.sst.isnull()).astype("int8")
    spread = (0 * estimate + np.float32(0.1) + status).assign_attrs(units="degree_Celsius")
    fields = {"observation": ocean.sst.where(status == 0), "estimate": estimate, "uncertainty": spread}
    fields["observation_age"] = (0 * estimate + np.float32(1.5) * status).assign_attrs(units="day")
    return xr.Dataset({**fields, "edge": (spread / 2).assign_attrs(units="1"), "status": status})


@pytest.fixture(scope="session")
def walls(result):
    return geoseg.gulf_stream(result)
