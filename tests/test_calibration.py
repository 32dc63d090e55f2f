import cv2
import numpy as np
import pytest

from foveanet_ros.camera.calibration import CameraModel, Pose, RectifiedCamera, Region
from foveanet_ros.errors import CalibrationError

K = np.array([[500.0, 0, 470], [0, 505, 280], [0, 0, 1]])
LENSES = {
    "plumb_bob": (-0.28, 0.09, 0.001, -0.002, -0.008),
    "rational_polynomial": (0.4, -0.1, 0.001, 0.0005, 0.01, 0.75, -0.05, 0.02),
    "equidistant": (-0.03, 0.01, -0.004, 0.0005),
}


@pytest.mark.parametrize("model", LENSES)
def test_a_lens_agrees_with_opencv_and_its_rays_undo_it(model):
    camera = CameraModel(960, 540, K, LENSES[model], model)
    points = np.random.default_rng(0).uniform((-5, -3, 5), (5, 3, 30), (40_000, 3))
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(points[:, None], np.zeros(3), np.zeros(3), K, np.array(LENSES[model]))[0][:, 0]
    assert np.abs(camera.project(points) - expected).max() < 0.15
    directions = points / points[:, 2:]
    assert np.abs(camera.rays(expected[:200]) - directions[:200]).max() < 1e-3


def test_what_a_polynomial_would_fold_into_the_frame_is_not_seen():
    camera = CameraModel(960, 540, K, (-0.3, 0, 0, 0, 0))
    assert np.isnan(camera.project([(1.8, 0, 1)])).all()  # The formula puts it near the frame's middle.


@pytest.mark.parametrize("d", [(), LENSES["plumb_bob"]])
def test_points_behind_the_camera_or_not_finite_are_not_seen(d):
    camera = CameraModel(960, 540, K, d)
    assert np.isnan(camera.project([(0, 0, -5), (0, 0, 0), (np.nan, 0, 1), (1, 1, -1)])).any(axis=1).all()
    assert camera.project(np.empty((0, 3))).shape == (0, 2)


def test_rectified_frames_follow_p_with_its_stereo_baseline():
    p = np.array([[400.0, 0, 480, -200], [0, 400, 270, 0], [0, 0, 1, 0]])
    camera = RectifiedCamera(960, 540, K, LENSES["plumb_bob"], p=p)
    assert camera.project([(2.5, 1, 10)])[0] == pytest.approx((560, 310))
    assert camera.centre == pytest.approx((0.5, 0, 0))


def test_a_cropped_and_binned_frame_keeps_its_rays():
    whole, part = (
        CameraModel(960, 540, K),
        CameraModel(960, 540, K, binning_x=2, binning_y=2, roi=Region(100, 40, 800, 400)),
    )
    assert part.frame_size == (400, 200)
    assert part.rays([(10, 20)]) == pytest.approx(whole.rays([(120.5, 80.5)]))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"k": np.zeros(9)}, "not calibrated"),
        ({"k": K * np.nan}, "not calibrated"),
        ({"k": K, "d": (0.1,), "distortion_model": "fov"}, "'fov'"),
        ({"k": K, "d": (0.1, 0.2), "distortion_model": "equidistant"}, "equidistant"),
    ],
)
def test_a_calibration_that_cannot_be_used_says_why(fields, cause):
    with pytest.raises(CalibrationError, match=cause):
        CameraModel(960, 540, **fields).project([(0, 0, 1)])


def test_a_mount_looks_where_its_angles_say():
    pose = Pose.mount(1.5, pitch=45, yaw=90, x=2)
    assert pose.apply([(0, 0, 1.5 * 2**0.5)])[0] == pytest.approx((2, 1.5, 0), abs=1e-6)
    assert (pose @ pose.inverse()).apply([(1, 2, 3)])[0] == pytest.approx((1, 2, 3))
    assert Pose.from_quaternion(pose.translation, pose.quaternion).rotation == pytest.approx(pose.rotation)
