import numpy as np
import pytest
import xarray as xr

from geoseg.synthetic import meander
from geoseg.validation import experiment


@pytest.fixture(scope="session")
def stack():
    """Six cloudy days over a meandering front."""
    return meander(shape=(48, 64), days=6, cloud=0.4, seed=1).sst


@pytest.fixture
def spy(monkeypatch):
    """Record what `segment` is given, and let it run."""
    calls, segment = [], experiment.segment

    def recording(data, **options):
        calls.append((data, options))
        return segment(data, **options)

    monkeypatch.setattr(experiment, "segment", recording)
    return calls


@pytest.fixture
def oracle(monkeypatch):
    """Replace `segment` with one that answers `estimate`, with an error bar of 0.3 and noise of 0.4.

    It returns the list in which the calls are recorded.
    """
    calls = []

    def install(estimate):
        def answer(scene, times=None, **options):
            calls.append((scene, options))
            field = estimate.sel(time=times[0]) if times else estimate
            shown = scene.sst.reindex(time=times)[0] if times else scene.sst
            parts = {"uncertainty": 0.3, "observation_error": 0.4, "status": np.int8(1)}
            constants = {name: xr.full_like(field, value, type(value)) for name, value in parts.items()}
            return xr.Dataset({"estimate": field, "observation": shown, **constants})

        monkeypatch.setattr(experiment, "segment", answer)
        return calls

    return install
