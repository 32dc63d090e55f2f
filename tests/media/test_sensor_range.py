import cv2
import numpy as np
import pytest

from foveanet_ros.media.images import read_image
from foveanet_ros.media.sensor_range import SensorRange
from foveanet_ros.sample import render

STREET = render(0, 320, 240).image
every_depth = pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])


def deep(picture, bits):
    return picture.astype(np.uint16) << (bits - 8)


def covered(black, noise):
    return np.random.default_rng(0).normal(black, noise, STREET.shape).clip(0).astype(np.uint16)


@every_depth
@pytest.mark.parametrize(
    "flaw",
    [np.s_[0, 0], np.s_[99:102, 99:102], np.s_[:4], np.s_[:, 33], np.random.default_rng(0).random((240, 320)) < 0.01],
    ids=["pixel", "cluster", "embedded rows", "column", "one in a hundred"],
)
def test_hot_pixels_leave_the_rest_alone(bits, flaw):
    samples, expected = deep(STREET, bits), STREET.copy()
    samples[flaw], expected[flaw] = 65535, 255
    assert np.array_equal(SensorRange().to_8_bits(samples), expected)


@every_depth
def test_alpha_has_no_say(bits):
    samples = np.dstack([deep(STREET, bits), np.full(STREET.shape[:2], 65535, np.uint16)])
    assert np.array_equal(SensorRange().to_8_bits(samples)[..., :3], STREET)


@pytest.mark.parametrize(("bits", "black"), [(10, 64), (12, 256), (12, 4096), (14, 1024), (14, 30000)])
def test_a_black_level_does_not_darken_the_picture(bits, black):
    picture = cv2.normalize(STREET, None, 0, 255, cv2.NORM_MINMAX)
    picture[:20, :20] = 0
    assert cv2.absdiff(SensorRange().to_8_bits(deep(picture, bits) + black), picture).max() <= 16


@pytest.mark.parametrize(("black", "noise"), [(0, 4), (64, 10), (256, 60), (800, 100), (3000, 300)])
def test_a_lens_that_is_covered_from_the_start_is_black(black, noise):
    assert SensorRange().to_8_bits(covered(black, noise)).mean() < 16


@pytest.mark.parametrize("bits", [12, 14, 16])
def test_a_tunnel_and_a_covered_lens_stay_dark(bits):
    sensor = SensorRange()
    for picture in [STREET] + [STREET // 5] * 20 + [STREET // 20, STREET]:
        assert np.array_equal(sensor.to_8_bits(deep(picture, bits)), picture)
    assert sensor.to_8_bits(covered(2 ** (bits - 5), 2 ** (bits - 7))).mean() < 16


def test_one_garbled_frame_and_another_mode_are_forgotten():
    sensor, garbled = SensorRange(), deep(STREET, 12)
    garbled[100:] = 65535
    for samples in (covered(30000, 9000), deep(STREET, 12), deep(STREET, 12), garbled):
        sensor.to_8_bits(samples)
    assert np.array_equal(sensor.to_8_bits(deep(STREET, 12)), STREET)
    assert np.array_equal(sensor.to_8_bits(deep(STREET[:200], 10)), STREET[:200])


def test_a_series_of_files_is_steady_in_any_order_and_others_stand_alone(tmp_path):
    files = {f"frame_{number}.png": (STREET // (5 if number < 30 else 1), 12) for number in range(40)}
    files |= {"other.png": (STREET, 16), "frame_99.png": (STREET[:200], 10)}
    for name, (picture, bits) in files.items():
        cv2.imwrite(str(tmp_path / name), deep(picture[::2, ::2, ::-1], bits))
    (tmp_path / "frame_0.png").write_bytes(b"damaged")
    for name in np.random.default_rng(0).permutation(list(files)[1:]):
        assert np.array_equal(read_image(tmp_path / name).rgb(), files[name][0][::2, ::2]), name


@pytest.mark.data
def test_real_days_and_nights_come_back_as_they_were(data):
    paths = sorted(path for path in (data / "bdd100k/val").rglob("*") if path.suffix in (".jpg", ".webp"))
    assert len(paths) >= 100
    for path in paths[::3]:
        picture = cv2.imread(str(path))
        assert np.array_equal(SensorRange().to_8_bits(deep(picture, 12)), picture), path
