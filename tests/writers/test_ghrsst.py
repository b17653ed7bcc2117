from urllib.parse import urlsplit

import netCDF4
import numpy as np
import pytest
import shapely
import xarray as xr

import geoseg
from geoseg import GeosegError
from geoseg.status import Status

MANDATORY = """Conventions title summary references institution history comment license id naming_authority
product_version uuid gds_version_id netcdf_version_id date_created file_quality_level spatial_resolution
time_coverage_start time_coverage_end instrument instrument_vocabulary metadata_link keywords
keywords_vocabulary standard_name_vocabulary geospatial_lat_min geospatial_lat_max geospatial_lat_units
geospatial_lat_resolution geospatial_lon_min geospatial_lon_max geospatial_lon_units geospatial_lon_resolution
geospatial_bounds acknowledgment project publisher_name publisher_url publisher_email processing_level
cdm_data_type"""


def test_layout_follows_the_data_specification(make_result, tmp_path, cf_faults):
    result = make_result(days=1)
    path = geoseg.write(result.chunk(), tmp_path / "l4.nc", format="ghrsst", attributes={"license": "CC0"})
    assert cf_faults(path, weight=2) == []
    with netCDF4.Dataset(path) as file:
        assert set(MANDATORY.split()) <= set(file.ncattrs())
        assert (file.license, file.processing_level) == ("CC0", "L4")
        assert file.dimensions["time"].isunlimited()
        assert file["time"][:].tolist() == [1367409601]  # 15,826 days and 12:00:01 after 1981 began
        kinds = {"analysed_sst": "i2", "analysis_error": "i2", "sea_ice_fraction": "i1", "mask": "i1"}
        for name, kind in kinds.items():
            assert (file[name].dtype, file[name].dimensions) == (kind, ("time", "lat", "lon"))
        np.testing.assert_allclose(
            file["analysed_sst"][:].filled(np.nan), result.estimate + 273.15, atol=6e-4
        )
        np.testing.assert_allclose(file["analysis_error"][:].filled(np.nan), result.uncertainty, atol=1e-3)
        assert file["sea_ice_fraction"][:].mask.all()
        for status, bits in ((Status.FILLED, 1), (Status.LAND, 2), (Status.ICE, 9)):
            assert set(file["mask"][:][result.status.values == status]) == {bits}


def test_a_global_north_up_grid_from_0_to_360_is_turned_to_the_standard_one(make_result, tmp_path):
    result = make_result((18, 36)).assign_coords(lat=np.arange(85.0, -90, -10), lon=np.arange(5.0, 360, 10))
    path = geoseg.write(result.transpose("lon", ...), tmp_path / "l4.nc", format="ghrsst")
    back = xr.load_dataset(path)
    np.testing.assert_array_equal(back.lon, np.arange(-175, 180, 10))
    np.testing.assert_array_equal(back.lat, np.arange(-85, 90, 10))
    expected = result.estimate.sel(lat=back.lat, lon=back.lon.values % 360)
    np.testing.assert_allclose(back.analysed_sst - 273.15, expected, atol=6e-4)
    assert back.attrs["geospatial_lon_min"] == -175


def test_packing_never_wraps(make_result, tmp_path):
    result = make_result()
    result.uncertainty[0, 0, 0] = 500
    path = geoseg.write(result, tmp_path / "l4.nc", format="ghrsst")
    assert xr.load_dataset(path).analysis_error[0, 0, 0] == pytest.approx(32.767)
    result.estimate[0, 0, 0] = 70
    with pytest.raises(GeosegError, match=r"343\.15 is beyond"):
        geoseg.write(result, path, format="ghrsst")


def test_what_the_format_cannot_hold_is_refused(make_result, tmp_path):
    result = make_result()
    with pytest.raises(GeosegError, match="needs a time"):
        geoseg.write(result.isel(time=0, drop=True), tmp_path / "l4.nc", format="ghrsst")
    result.estimate.attrs = {"units": "mg m-3"}
    with pytest.raises(GeosegError, match="segmented temperature"):
        geoseg.write(result, tmp_path / "l4.nc", format="ghrsst")


def test_discovery_attributes_have_the_forms_that_the_specification_gives(make_result, tmp_path):
    result = make_result((4, 14), days=1).assign_coords(lon=np.arange(170.0, 184))
    with netCDF4.Dataset(geoseg.write(result, tmp_path / "l4.nc", format="ghrsst")) as file:
        assert (file.data_model, file.cdm_data_type) == ("NETCDF4_CLASSIC", "grid")
        assert (file.time_coverage_start, file.time_coverage_end) == (
            "2024-05-01T00:00:01Z",
            "2024-05-02T00:00:01Z",
        )
        assert (file.geospatial_lon_min, file.geospatial_lon_max) == (170, -177)
        assert [part.bounds[1::2] for part in shapely.from_wkt(file.geospatial_bounds).geoms] == [
            (170, 180),
            (-180, -177),
        ]
        assert urlsplit(file.publisher_url).hostname
