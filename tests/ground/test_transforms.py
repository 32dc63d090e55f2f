import numpy as np
import pytest

from foveanet_ros import CameraModel, FoveaNetError, Frame, Pose, RectifiedCamera
from foveanet_ros.errors import CalibrationError
from foveanet_ros.ground.mount import Mount, MountSettings
from foveanet_ros.ground.transforms import TransformTree
from foveanet_ros.observation import SECOND
from foveanet_ros.sample.bag import tf_message

FRAME, CAMERA = Frame(np.zeros((48, 64, 3), np.uint8)), CameraModel.pinhole(64, 48, 70)


def shifted(x, yaw=0):
    return Pose.from_quaternion((x, 0, 0), (0, 0, np.sin(np.radians(yaw) / 2), np.cos(np.radians(yaw) / 2)))


def publish(tree, parent, child, pose, seconds=None):
    tree.add(tf_message(round((seconds or 0) * SECOND), parent, {child: pose}), static=seconds is None)


def test_a_lookup_goes_up_and_down_the_tree_and_needs_no_link_above():
    tree = TransformTree()
    publish(tree, "odom", "base", shifted(100), seconds=1)
    publish(tree, "/base", "mast", shifted(1, yaw=90))
    publish(tree, "mast", "/camera", shifted(2))
    publish(tree, "base", "lidar", shifted(-1))
    assert tree.lookup("lidar", "camera", 500 * SECOND).apply([(1, 0, 0)])[0] == pytest.approx((2, 3, 0), abs=1e-6)
    assert tree.is_static("lidar", "camera") and not tree.is_static("odom", "camera")


def test_a_moving_link_is_interpolated_and_held_only_briefly():
    tree = TransformTree()
    publish(tree, "odom", "base", shifted(4, yaw=90), seconds=10.4)
    publish(tree, "odom", "base", shifted(0), seconds=10)
    pose = tree.lookup("odom", "base", round(10.1 * SECOND))
    assert pose.rotation == pytest.approx(shifted(1, 22.5).rotation) and pose.translation[0] == pytest.approx(1)
    assert tree.lookup("odom", "base", round(10.45 * SECOND)).translation[0] == 4
    for seconds, side in (10.6, "older"), (9.8, "newer"):
        with pytest.raises(CalibrationError, match=f"from odom to base is {side}"):
            tree.lookup("odom", "base", round(seconds * SECOND))


def test_a_link_that_stands_still_may_be_slow_and_time_may_jump_back():
    tree = TransformTree()
    for seconds in (100, 101):
        publish(tree, "base", "camera", shifted(1), seconds)
    assert tree.lookup("base", "camera", round(101.9 * SECOND)).translation[0] == 1
    publish(tree, "base", "camera", shifted(2), seconds=5)
    assert tree.lookup("base", "camera", 5 * SECOND).translation[0] == 2
    with pytest.raises(CalibrationError):
        tree.lookup("base", "camera", 101 * SECOND)


def test_a_missing_circular_or_invalid_link_is_named():
    tree = TransformTree()
    publish(tree, "a", "b", shifted(1))
    publish(tree, "b", "a", shifted(1))
    publish(tree, "base", "broken", shifted(np.nan))
    with pytest.raises(CalibrationError, match="no transform from base to a"):
        tree.lookup("base", "a", 0)
    with pytest.raises(CalibrationError, match="base to broken is not a valid"):
        tree.lookup("base", "broken", 0)


def test_a_mount_says_what_is_missing_until_it_has_come():
    tree = TransformTree()
    mount = Mount(MountSettings(), "/camera/image_raw", "base", tree)
    assert mount.observe(FRAME, 0, "optical", None).pose is None
    assert "No CameraInfo" in mount.missing and "from base to optical" in mount.missing
    publish(tree, "base", "optical", Pose.mount(1.5, roll=180))
    mount.observe(FRAME, 0, "optical", CameraModel.pinhole(32, 24, 70))
    assert mount.missing == "The CameraInfo is for 32x24, but the frames are 64x48."
    assert mount.observe(FRAME, 0, "optical", CAMERA).turn == 180
    assert not mount.missing


@pytest.mark.parametrize(
    ("topic", "setting", "rectified"),
    [("/a/image_rect_color", "auto", True), ("/direct/image", "auto", False), ("/a/image_raw", True, True)],
)
def test_frames_are_rectified_by_their_topics_name_or_by_a_setting(topic, setting, rectified):
    mount = Mount(MountSettings(rectified=setting), topic, "base", TransformTree())
    assert isinstance(mount.observe(FRAME, 0, "", CAMERA).camera, RectifiedCamera) == rectified


def test_settings_stand_in_for_tf_and_camera_info():
    mount = Mount(MountSettings(height=1.2, pitch=5, rotation=90, field_of_view=70), "", "base", TransformTree())
    observation = mount.observe(FRAME, 0, "", None)
    assert (observation.camera, observation.turn, mount.missing) == (CAMERA, 90, "")
    assert observation.pose.rotation == pytest.approx(Pose.mount(1.2, pitch=5, roll=90).rotation)
    with pytest.raises(FoveaNetError, match="need a height"):
        MountSettings(pitch=5)
