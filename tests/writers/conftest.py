import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geoseg.status import Status


def _result(shape=(20, 30), days=2, seed=0):
    """A Dataset with the form of a result, in which every pixel differs."""
    rng = np.random.default_rng(seed)
    dims, size = ("time", "lat", "lon"), (days, *shape)
    status = rng.integers(0, len(Status), size, np.int8)

    def field(low, high, **attrs):
        return dims, np.where(status < Status.LAND, rng.uniform(low, high, size), np.nan).astype("f4"), attrs

    name = "sea_surface_temperature"
    scale, difference = ({"units_metadata": f"temperature: {kind}"} for kind in ("on_scale", "difference"))
    flags = {"flag_values": list(Status), "flag_meanings": " ".join(s.name.lower() for s in Status)}
    return xr.Dataset(
        {
            "estimate": field(-2, 35, standard_name=name, units="degree_Celsius", **scale),
            "uncertainty": field(
                0, 3, standard_name=f"{name} standard_error", units="degree_Celsius", **difference
            ),
            "edge": field(0, 1, units="1"),
            "status": (dims, status, flags),
            "noise": ("time", rng.random(days), {"units": "1"}),
        },
        {
            "time": pd.date_range("2024-05-01T12:00:01", periods=days),
            "lat": 30 + 0.02 * np.arange(shape[0]),
            "lon": -70 + 0.02 * np.arange(shape[1]),
        },
        {"source": "pässe.nc", "geoseg_past_only": False, "geoseg_preset": None, "geoseg_time_window": 3.0},
    )


@pytest.fixture
def make_result():
    return _result


@pytest.fixture
def cf_faults():
    """Every complaint of compliance-checker about a file, however slight."""
    from compliance_checker.suite import CheckSuite

    suite = CheckSuite()
    suite.load_all_available_checkers()

    def faults(path, checker="cf:1.11", weight=1):
        with suite.load_dataset(str(path)) as file:
            results, crashes = suite.run_all(file, [checker])[checker]
        assert not crashes
        return [text for r in results if r.weight >= weight and r.value[0] != r.value[1] for text in r.msgs]

    return faults
