import nibabel
import numpy as np
import pytest
from PIL import Image

from geoseg.errors import GeosegError
from geoseg.readers.images import open_image

LEVELS = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_every_way_of_saving_greys_reads_the_same(tmp_path, suffix, mode):
    Image.fromarray(LEVELS).convert(mode).save(tmp_path / f"in.{suffix}")
    np.testing.assert_allclose(open_image(tmp_path / f"in.{suffix}"), LEVELS, atol=1e-4)


def test_transparent_pixels_are_missing(tmp_path):
    Image.fromarray(np.dstack([LEVELS] * 3 + [(LEVELS > 99) * np.uint8(255)])).save(tmp_path / "in.png")
    np.testing.assert_array_equal(open_image(tmp_path / "in.png").notnull(), LEVELS > 99)


def test_the_pages_of_a_tiff_make_a_volume(tmp_path):
    pages = np.stack([LEVELS / np.float32(k) for k in (1, 2, 3)])
    first, *rest = map(Image.fromarray, pages)
    first.save(tmp_path / "in.tif", save_all=True, append_images=rest)
    image = open_image(tmp_path / "in.tif")
    assert image.dims == ("z", "y", "x")
    np.testing.assert_array_equal(image, pages)


def test_a_scaled_series_of_volumes_is_unpacked(tmp_path):
    values = np.linspace(-3, 900, 120).reshape(3, 4, 5, 2)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4), dtype=np.int16), tmp_path / "in.nii")
    np.testing.assert_allclose(open_image(tmp_path / "in.nii").transpose(..., "volume"), values, atol=0.02)


@pytest.mark.parametrize("name", ["in.png", "in.tif", "in.nii", "in.nii.gz"])
@pytest.mark.parametrize("kept", [0, 20, 1200])
def test_a_file_cut_short_is_named(tmp_path, name, kept):
    path = tmp_path / name
    if "nii" in name:
        nibabel.save(nibabel.Nifti1Image(LEVELS, np.eye(4)), path)
    else:
        Image.fromarray(LEVELS).save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(GeosegError, match=f"cannot read {name}"):
        open_image(path)
