import cv2
import numpy as np
import pytest

from foveanet_ros import Frame
from foveanet_ros.media.blindness import blindness
from foveanet_ros.media.images import read_image
from foveanet_ros.media.picture_check import PictureCheck
from foveanet_ros.sample import render


def watch(pictures):
    """The warning after each picture, at 10 Hz with a patience of one second."""
    picture_check, warnings = PictureCheck(), []
    for index, picture in enumerate(pictures):
        picture_check.see(Frame(picture), index / 10)
        warnings.append(picture_check.warning(1.0))
    return warnings


def live(picture, frames):
    noise = np.random.default_rng(0)
    return [cv2.add(picture, noise.integers(0, 3, picture.shape, np.uint8)) for _ in range(frames)]


def test_a_parked_vehicle_is_not_a_frozen_camera(street):
    assert not any(watch(live(street, 30)))


def test_a_repeated_frame_warns_after_the_patience_and_until_it_changes(street):
    warnings = watch([street] * 15 + live(street, 1))
    assert ["frozen" in warning for warning in warnings] == [False] * 10 + [True] * 5 + [False]


@pytest.mark.parametrize(("level", "cause"), [(3, "covered"), (252, "sun"), (128, "fogged")])
def test_a_blinded_camera_names_the_likely_cause(street, level, cause):
    assert cause in watch(live(np.full_like(street, level), 15))[-1]


def test_a_wiper_passing_is_not_blindness(street):
    assert not any(watch((live(np.zeros_like(street), 6) + live(street, 6)) * 4))


def test_a_still_scene_in_a_video_is_not_a_frozen_camera(street):
    picture_check = PictureCheck()
    for second in range(5):
        picture_check.see(Frame(street), second, is_video=True)
    assert not picture_check.warning(1.0)


@pytest.mark.parametrize("width", [320, 1280])
@pytest.mark.parametrize("blur", [1 / 160, 1 / 40])
def test_a_defocused_lens_is_reported(street, width, blur):
    picture = cv2.resize(cv2.GaussianBlur(street, (0, 0), 320 * blur), (width, width * 3 // 4))
    assert "out of focus" in watch(live(picture, 15))[-1]


ROWS, COLUMNS = np.mgrid[:240, :320]
HALVES = {
    "left": COLUMNS < 160,
    "top": ROWS < 120,
    "bottom": ROWS >= 120,
    "splash": np.hypot(ROWS - 130, COLUMNS - 170) < 112,
}


def soiled(picture, where, colour):
    cover = cv2.GaussianBlur(where.astype(np.float32), (0, 0), 3)[..., None]
    lumps = cv2.resize(np.random.default_rng(0).normal(0, 6, (6, 8)), (320, 240), interpolation=cv2.INTER_CUBIC)
    return (picture * (1 - cover) + (lumps[..., None] + colour) * cover).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("colour", [(80, 58, 35), (140, 115, 85), (20, 20, 20)], ids=["wet", "dry", "black"])
def test_a_lens_half_covered_in_mud_is_reported_unless_that_half_is_the_vehicle(street, half, colour):
    picture = soiled(street, HALVES[half], colour)
    assert "Clean the lens" in watch(live(picture, 15))[-1]
    assert "Clean the lens" in blindness(Frame.from_bgr(picture[..., ::-1].copy()))
    assert not blindness(Frame(picture), HALVES[half].view(np.uint8))


@pytest.mark.parametrize("size", [(1, 1), (8000, 2), (160, 120), (240, 426), (1242, 375)])
def test_a_clear_view_of_any_shape_is_neither_blurred_nor_blocked(size):
    picture = render(40, *size).image if min(size) > 2 else np.zeros((size[1], size[0], 3), np.uint8)
    for frame in (Frame(picture), Frame(picture[..., 1:2], cv2.COLOR_GRAY2RGB)):
        assert blindness(frame).partition(".")[0] == ("" if min(size) > 2 else "the picture is black")


@pytest.mark.data
@pytest.mark.parametrize("folder", ["bdd100k/val/images", "dashcams/val/images", "kitti-drive/image_02"])
def test_real_days_nights_and_rain_are_not_blindness(data, folder):
    paths = sorted((data / folder).iterdir())
    assert len(paths) >= 20
    assert [path.name for path in paths if blindness(read_image(path))] == []
