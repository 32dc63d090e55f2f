import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from foveanet_ros.errors import FrameError
from foveanet_ros.media.images import read_image
from tests.media.recordings import ORIENTATION, cut_off, noise

PICTURE = noise(0, 33, 21)
GREY = PICTURE[..., :1].repeat(3, axis=2)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_it_is_turned_as_a_viewer_turns_it(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    Image.fromarray(PICTURE).save(path := tmp_path / f"photo{suffix}", exif=exif, subsampling=0)
    Image.fromarray(PICTURE).save(lossless := tmp_path / "lossless.png", exif=exif)
    with Image.open(lossless if suffix == ".tiff" else path) as image:  # Pillow 9.0 would turn a TIFF twice.
        shown = np.asarray(ImageOps.exif_transpose(image), int)
    assert shown.shape[:2] == ((21, 33) if orientation < 5 else (33, 21))
    assert np.abs(read_image(path).rgb() - shown).max() <= 2


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_and_deep_pictures_are_turned_too(tmp_path, suffix, dtype):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    stored = np.rot90(GREY[..., 0]).astype(dtype) * (np.iinfo(dtype).max // 255)
    Image.fromarray(stored).save(path := tmp_path / f"photo{suffix}", exif=exif)
    assert np.array_equal(read_image(path).rgb(), GREY)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_broken_exif_turns_nothing(tmp_path, suffix):
    Image.fromarray(PICTURE).save(path := tmp_path / f"photo{suffix}", exif=b"Exif\0\0nonsense")
    assert read_image(path).rgb().shape == PICTURE.shape


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, suffix) for mode in ("L", "LA", "P", "1", "RGBA") for suffix in (".png", ".tif")]
    + [("CMYK", ".jpg"), ("L", ".jpg"), ("CMYK", ".tif"), ("L", ".pgm"), ("P", ".bmp"), ("RGBA", ".webp")],
)
def test_every_colour_mode_gives_its_colours(tmp_path, mode, suffix):
    Image.fromarray(PICTURE).convert(mode).save(path := tmp_path / f"Straße 道{suffix.upper()}")
    with Image.open(path) as image:
        assert np.abs(read_image(path).rgb() - np.asarray(image.convert("RGB"), int)).max() <= 2


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("picture", [PICTURE, GREY], ids=["colour", "grey"])
def test_deep_pixels_keep_their_brightness(tmp_path, suffix, bits, picture):
    stored = picture[..., 0] if picture is GREY else picture[..., ::-1]
    cv2.imwrite(str(path := tmp_path / f"deep{suffix}"), stored.astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_image(path).rgb(), picture)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp", ".tif"])
@pytest.mark.parametrize("fraction", [0, 0.01, 0.7])
def test_a_cut_off_file_is_refused(tmp_path, suffix, fraction):
    Image.fromarray(noise(0)).save(path := tmp_path / f"cut{suffix}")
    cut_off(path, fraction)
    with pytest.raises(FrameError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(".png", {}), (".webp", {}), (".bmp", {}), (".tif", {}), (".tif", {"compression": "tiff_lzw"}), (".ppm", {})],
)
def test_a_file_that_lost_bytes_from_its_middle_is_refused(tmp_path, suffix, options):
    Image.fromarray(noise(0)).save(path := tmp_path / f"lost{suffix}", **options)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + data[len(data) // 2 + 512 :])
    with pytest.raises(FrameError, match="truncated"):
        read_image(path)


def test_an_image_over_the_limit_is_refused(tmp_path):
    Image.new("1", (9000, 10)).save(tmp_path / "wide.png")
    with pytest.raises(FrameError, match="over the limit"):
        read_image(tmp_path / "wide.png")
