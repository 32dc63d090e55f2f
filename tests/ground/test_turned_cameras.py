import cv2
import numpy as np
import pytest

from foveanet_ros import IGNORED, FoveaNetError, Frame, Observation, Output, Pose, Segmenter, Settings
from foveanet_ros.camera.image_circle import follow_circle
from foveanet_ros.camera.upright import rotation_of
from foveanet_ros.datasets.classes import CAMVID
from foveanet_ros.media.blindness import blindness
from foveanet_ros.node.sky_check import SkyCheck
from foveanet_ros.sample import render

OUTPUTS = [Output.MASK, Output.REFINED, Output.FOVEA, Output.HEATMAP, Output.CONFIDENCE, Output.BOXES]


@pytest.fixture(scope="module")
def segmenter(tiny_model):
    with Segmenter(Settings(model=tiny_model, backend="cpu", precision="fp32")) as segmenter:
        yield segmenter


@pytest.fixture(scope="module")
def shot():
    return render(0, 320, 240)


def as_rolled_camera_sees(image, roll):
    return np.ascontiguousarray(np.rot90(image, roll // 90))


def painted(window, shape):
    picture = np.zeros(shape, bool)
    picture[round(window.y) : round(window.y + window.height), round(window.x) : round(window.x + window.width)] = True
    return picture


def through_fisheye(image, radius):
    rows, columns = np.indices(image.shape[:2])
    distance = np.hypot(rows - len(image) / 2, columns - image.shape[1] / 2 - 3)
    noise = np.random.default_rng(0).integers(0, 12, image.shape, np.uint8)
    return np.where(distance[..., None] < radius, image, noise), distance


@pytest.mark.parametrize("roll", [90, 180, 270])
@pytest.mark.parametrize("told_by", ["rotation", "pose"])
def test_a_turned_frame_gives_the_upright_frames_result_in_its_own_orientation(segmenter, shot, roll, told_by):
    bonnet = np.zeros((240, 320), np.uint8)
    bonnet[220:, :200] = 1
    expected = segmenter.stream(bonnet).segment(shot.image, OUTPUTS, aim=(200, 100))
    aim = {90: (100, 120), 180: (120, 140), 270: (140, 200)}[roll]
    told = {"rotation": roll} if told_by == "rotation" else {"pose": Pose.mount(1.5, pitch=10, roll=roll + 20)}
    observation = Observation(as_rolled_camera_sees(shot.image, roll), **told)
    result = segmenter.stream(as_rolled_camera_sees(bonnet, roll)).segment(observation, OUTPUTS, aim=aim)

    for name in ("mask", "refined", "confidence", "heatmap"):
        assert np.array_equal(getattr(result, name), as_rolled_camera_sees(getattr(expected, name), roll))
    for window, upright in zip((result.fovea, *result.boxes), (expected.fovea, *expected.boxes), strict=True):
        outline = as_rolled_camera_sees(painted(upright, (240, 320)), roll)
        assert np.array_equal(painted(window, result.mask.shape), outline)


def test_a_mount_without_an_up_turns_nothing():
    assert rotation_of(Pose.mount(2, pitch=90, roll=90)) == 0
    assert rotation_of(Pose.from_quaternion((0, 0, 1.5), (0, 0.17, 0, 0.98))) == 0  # A body frame, pitched by 20°.
    with pytest.raises(FoveaNetError, match="not 45"):
        Observation(np.zeros((4, 4, 3), np.uint8), rotation=45)


@pytest.mark.parametrize("radius", [118, 150, 185])
def test_a_fisheyes_black_corners_are_ignored_until_the_camera_changes(segmenter, shot, radius):
    image, distance = through_fisheye(shot.image, radius)
    stream = segmenter.stream()
    for frame in (image, image // 16):  # The circle outlasts a tunnel.
        mask = stream.segment(frame, [Output.MASK]).mask
        assert (mask[distance > radius + 1] == IGNORED).all()
        assert (mask[distance < radius - 5] != IGNORED).all()
    assert IGNORED not in stream.segment(shot.image, [Output.MASK]).mask


def test_the_circle_is_found_in_any_encoding(shot):
    image = through_fisheye(shot.image, 150)[0]
    grey = Frame(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None], cv2.COLOR_GRAY2RGB)
    yuyv = Frame(np.dstack([grey.pixels // 8 * 7 + 16, np.full_like(grey.pixels, 128)]), cv2.COLOR_YUV2RGB_YUY2)
    for frame in (Frame(image), grey, yuyv):
        assert follow_circle(frame) == pytest.approx((163, 120, 148), abs=4)


def test_a_fisheyes_corners_are_not_taken_for_dirt():
    assert blindness(Frame(through_fisheye(render(0, 640, 360).image, 200)[0])) == ""


def test_darkness_and_black_bars_are_no_circle(shot):
    night, bars = np.zeros_like(shot.image), shot.image.copy()
    night[100:, 60:260] = shot.image[100:, 60:260]
    bars[:30] = bars[-30:] = 0
    assert [follow_circle(Frame(image)) for image in (night, bars, 0 * night)] == [None] * 3


@pytest.mark.parametrize(("roll", "rotation", "warns"), [(0, 0, False), (90, 0, True), (180, 0, True), (90, 90, False)])
def test_a_sky_that_is_not_up_is_reported(shot, roll, rotation, warns):
    check = SkyCheck(CAMVID)
    for second in range(8):
        check.see(as_rolled_camera_sees(shot.labels, roll), rotation, second)
    assert bool(check.warning()) == warns
