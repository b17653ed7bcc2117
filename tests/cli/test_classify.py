import nibabel
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import geoseg

TRUTH = np.repeat([0, 1, 2], 8) * np.ones((20, 1), int)
IMAGE = np.random.default_rng(0).normal(50 + 70 * TRUTH, 4)


def test_a_masked_volume_becomes_labels_and_probabilities_in_the_same_space(cli, tmp_path):
    affine = np.diag([2.0, -1.0, 3.0, 1.0])
    volume, mask = np.dstack([IMAGE, IMAGE + 1]), np.dstack([TRUTH > 0] * 2).astype(np.uint8)
    for name, values in (("t1", volume), ("mask", mask)):
        nibabel.save(nibabel.Nifti1Image(values, affine), tmp_path / f"{name}.nii.gz")
    arguments = ["classify", tmp_path / "t1.nii.gz", "-k", 2, "--mask", tmp_path / "mask.nii.gz"]
    status, _, errors = cli(*arguments, "-o", tmp_path / "out.nii", "--probability", tmp_path / "p.nii")
    assert status == 0, errors
    labels = nibabel.load(tmp_path / "out.nii")
    np.testing.assert_array_equal(labels.get_fdata()[..., 1], TRUTH - 1)
    np.testing.assert_array_equal(labels.affine, affine)
    assert nibabel.load(tmp_path / "p.nii").shape == (20, 24, 2, 2)
    assert "overwrite" in cli(*arguments, "-o", tmp_path / "mask.nii.gz")[2]


@pytest.mark.parametrize(
    ("source", "output"), [("in.png", "out.png"), ("in.tif", "out.png"), ("in.png", "out.nc")]
)
def test_bic_counts_the_classes_of_a_picture(cli, tmp_path, source, output):
    Image.fromarray(IMAGE.astype(np.uint8)).save(tmp_path / source)
    status, printed, errors = cli("classify", tmp_path / source, "-o", tmp_path / output)
    assert status == 0 and "3 classes" in printed, errors
    path = tmp_path / output
    np.testing.assert_array_equal(Image.open(path) if "png" in output else xr.load_dataset(path).label, TRUTH)


def test_a_result_file_gives_water_masses_under_cloud(cli, tmp_path):
    coords = {"lat": 30 + 0.1 * np.arange(20), "lon": -50 + 0.1 * np.arange(24)}
    scene = xr.DataArray(IMAGE / 10, coords, name="sst", attrs={"units": "degC"})
    scene[5:9, 1:4] = np.nan
    geoseg.write(geoseg.segment(scene, method="exact"), tmp_path / "result.nc")
    status, _, errors = cli("classify", tmp_path / "result.nc", "-k", 3, "-o", tmp_path / "out.nc")
    assert status == 0, errors
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "out.nc").label, TRUTH)


@pytest.mark.parametrize("name", ["mask", "shelf"])
def test_a_netcdf_mask_limits_the_classes(cli, tmp_path, name):
    coords = {"lat": 30 + 0.1 * np.arange(20), "lon": -50 + 0.1 * np.arange(24)}
    xr.DataArray(IMAGE / 10, coords, name="sst", attrs={"units": "degC"}).to_netcdf(tmp_path / "in.nc")
    xr.DataArray(np.int8(TRUTH > 0), coords, name=name)[::-1].to_netcdf(tmp_path / "mask.nc")
    arguments = tmp_path / "in.nc", "-k", 2, "--mask", tmp_path / "mask.nc", "-o", tmp_path / "out.nc"
    status, _, errors = cli("classify", *arguments)
    assert status == 0, errors
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "out.nc").label, TRUTH - 1)
