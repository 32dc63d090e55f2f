import cv2
import numpy as np
import pytest

from foveanet_ros import Frame
from foveanet_ros.node.picture_check import PictureCheck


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


@pytest.mark.data
def test_real_nights_and_rain_are_not_blindness(data):
    paths = sorted(path for path in (data / "bdd100k/val").rglob("*") if path.suffix in (".jpg", ".webp"))
    assert len(paths) >= 100
    for path in paths:
        picture_check = PictureCheck()
        picture_check.see(Frame.from_bgr(cv2.imread(str(path))), 0)
        assert not picture_check.warning(0), path
