import numpy as np
import pytest
from PIL import Image, ImageFilter

from foveanet_ros import FoveaNetError, Frame
from foveanet_ros.media.ego_mask import check_ego_mask_fits, read_ego_mask
from foveanet_ros.sample import render
from tests.media.recordings import ORIENTATION

BODY = np.mgrid[:48, :64].sum(axis=0) > 70
WHITE = BODY.astype(np.uint8) * 255
PHOTO = render(0, 64, 48).image
SAVED = {
    "grey.png": Image.fromarray(WHITE),
    "ones.png": Image.fromarray(BODY.astype(np.uint8)),
    "bits.png": Image.fromarray(BODY),
    "deep.png": Image.fromarray(WHITE.astype(np.uint16) * 257),
    "palette.png": Image.fromarray(WHITE).convert("RGB").quantize(2),
    "red.png": Image.fromarray(np.dstack([WHITE, 0 * WHITE, 0 * WHITE])),
    "layer.png": Image.fromarray(np.dstack([np.full_like(WHITE, 255)] * 3 + [WHITE])),
    "black layer.png": Image.fromarray(np.dstack([0 * WHITE] * 3 + [WHITE])),
    "faint layer.png": Image.fromarray(np.dstack([0 * WHITE, WHITE // 3])),
    "cut out.png": Image.fromarray(np.dstack([PHOTO, WHITE])),
    "clear corner.png": Image.fromarray(np.dstack([WHITE, np.where(np.tri(48, 64, 58), 255, 0).astype(np.uint8)])),
    "on grey.png": Image.fromarray(np.maximum(WHITE, 160)),
    "lossy.jpg": Image.fromarray(WHITE),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_it_gives_the_same_mask(tmp_path, name):
    SAVED[name].save(tmp_path / name)
    assert np.array_equal(read_ego_mask(tmp_path / name) != 0, BODY)


@pytest.mark.parametrize("shade", [0, 255])
def test_a_mask_of_nothing_or_everything_is_refused(tmp_path, shade):
    Image.new("L", (8, 8), shade).save(tmp_path / "mask.png")
    with pytest.raises(FoveaNetError, match="Paint the vehicle white"):
        read_ego_mask(tmp_path / "mask.png")


@pytest.mark.parametrize("name", ["missing.png", "text.png", "."])
def test_an_unreadable_file_is_named(tmp_path, name):
    (tmp_path / "text.png").write_text("no picture")
    with pytest.raises(FoveaNetError, match=f"Cannot read the ego mask {tmp_path}"):
        read_ego_mask(tmp_path / name)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_it_is_turned_by_exif(tmp_path, suffix):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    Image.fromarray(np.rot90(WHITE)).save(path := tmp_path / f"mask{suffix}", exif=exif)
    assert np.array_equal(read_ego_mask(path) != 0, BODY)


def test_a_soft_brush_is_no_photo(tmp_path):
    Image.fromarray(WHITE).resize((1280, 960), Image.NEAREST).filter(ImageFilter.GaussianBlur(12)).save(
        tmp_path / "a.png"
    )
    assert read_ego_mask(tmp_path / "a.png").mean() == pytest.approx(BODY.mean(), abs=0.01)


@pytest.mark.parametrize("paint", [(255, 255, 255), (0, 0, 0), (255, 0, 0)])
@pytest.mark.parametrize("dimming", [1, 6], ids=["day", "night"])
def test_paint_over_a_photo_is_refused(tmp_path, paint, dimming):
    Image.fromarray(np.where(BODY[..., None], np.uint8(paint), PHOTO // dimming)).save(tmp_path / "mask.png")
    with pytest.raises(FoveaNetError, match="painted over a photo"):
        read_ego_mask(tmp_path / "mask.png")


ROWS, COLUMNS = np.mgrid[:48, :64]
BODIES = {
    "bonnet": ROWS > 40,
    "long bonnet and roof": (ROWS > 26) | (ROWS < 8),
    "fisheye": np.hypot(ROWS - 24, COLUMNS - 32) > 24,
    "flank": COLUMNS < 24,
    "upside down": ROWS < 12,
}


@pytest.mark.parametrize("name", BODIES)
def test_a_large_body_is_taken_and_an_inverted_mask_is_refused(tmp_path, name):
    body = BODIES[name]
    Image.fromarray(body).save(path := tmp_path / "mask.png")
    assert np.array_equal(read_ego_mask(path) != 0, body)
    for inverted in (~body, np.dstack([PHOTO, ~body * np.uint8(255)])):
        Image.fromarray(inverted).save(path)
        with pytest.raises(FoveaNetError, match="seems inverted"):
            read_ego_mask(path)


def test_a_mask_may_have_another_size_but_no_other_shape():
    frame = Frame(np.zeros((1080, 1920, 3), np.uint8))
    for shape in ((36, 64), (1088, 1920), (2160, 3840)):
        check_ego_mask_fits(np.zeros(shape, np.uint8), frame)
    for height, width in ((480, 640), (1920, 1080), (1200, 1920)):
        with pytest.raises(FoveaNetError, match=f"is {width}x{height}, another shape than the 1920x1080 frame"):
            check_ego_mask_fits(np.zeros((height, width), np.uint8), frame)
