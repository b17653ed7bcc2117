import nibabel
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import geoseg
from geoseg.readers.images import open_image

AFFINE = np.array([[0, -2, 0, 90], [1.5, 0, 0, -12], [0, 0, 3, -7], [0, 0, 0, 1]])


@pytest.fixture
def volume(tmp_path):
    values = np.random.default_rng(0).normal(np.repeat([10, 50], 3), 1, (7, 8, 6)).astype(np.float32)
    nibabel.save(nibabel.Nifti1Image(values, AFFINE), tmp_path / "in.nii.gz")
    return open_image(tmp_path / "in.nii.gz")


def test_a_cut_and_transposed_volume_keeps_its_place_in_space(volume, tmp_path):
    geoseg.write(volume.isel(x=slice(None, None, -2), z=3).T, tmp_path / "out.nii")
    written = nibabel.load(tmp_path / "out.nii")
    assert written.get_fdata()[1, 2, 0] == volume.values[4, 2, 3]
    np.testing.assert_allclose(written.affine @ [1, 2, 0, 1], AFFINE @ [4, 2, 3, 1])


def test_probabilities_go_on_the_fourth_axis(volume, tmp_path):
    geoseg.write(geoseg.classify(volume[:, :, 2:4].isel(x=0), 2).probability, tmp_path / "out.nii")
    np.testing.assert_allclose(nibabel.load(tmp_path / "out.nii").get_fdata()[0, 0], np.eye(2), atol=1e-3)


@pytest.mark.parametrize("method", ["multiscale", "quadtree"])
def test_segment_keeps_the_affine(volume, tmp_path, method):
    geoseg.write(
        geoseg.segment(geoseg.open_scene(tmp_path / "in.nii.gz"), method=method), tmp_path / "out.nii"
    )
    written = nibabel.load(tmp_path / "out.nii")
    np.testing.assert_allclose(written.affine, AFFINE)
    np.testing.assert_allclose(written.get_fdata(), volume, atol=5)


def test_a_map_goes_to_png_north_up_with_its_values_and_gaps(tmp_path):
    values = np.array([[280.0, np.nan, 281.5], [290.25, 300.0, 285.0]])
    geoseg.write(xr.DataArray(values, {"lat": [10.0, 11.0], "lon": [1.0, 2.0, 3.0]}), tmp_path / "map.png")
    np.testing.assert_allclose(open_image(tmp_path / "map.png"), values[::-1], atol=1e-3)


def test_an_eight_bit_picture_keeps_its_grey_levels(tmp_path):
    levels = np.arange(20, 50, dtype=np.uint8).reshape(5, 6)
    Image.fromarray(levels).save(tmp_path / "in.png")
    geoseg.write(open_image(tmp_path / "in.png"), tmp_path / "out.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), levels)


def test_a_volume_does_not_fit_in_a_png(volume, tmp_path):
    with pytest.raises(geoseg.GeosegError, match="one map"):
        geoseg.write(volume, tmp_path / "out.png")
    assert not (tmp_path / "out.png").exists()
