"""What the node publishes, seen from another process."""

import cv2
import numpy as np
import pytest

from foveanet_ros import IGNORED, Output, Segmenter, Settings
from foveanet_ros.manifest import Manifest
from foveanet_ros.media.drawing import colorize
from foveanet_ros.topics import CLASSES, TOPICS

AIM = "geometry_msgs/msg/PointStamped"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
MARKER = "visualization_msgs/msg/Marker"


@pytest.fixture(scope="module")
def node(running_node, tmp_path_factory):
    door = tmp_path_factory.mktemp("masks") / "door.png"
    cv2.imwrite(str(door), np.array([[255, 0]], np.uint8))
    cameras = ["camera", "mirror", "calibrated", "aimed", "looping"]
    with running_node(rigged=True, cameras=cameras, mirror={"ego_mask": str(door)}, aim_timeout=600) as node:
        yield node


@pytest.fixture(autouse=True)
def no_troubles(node):
    yield
    node.rig()


def centre(fovea):
    return fovea.roi.x_offset + fovea.roi.width / 2, fovea.roi.y_offset + fovea.roi.height / 2


def point(x, y):
    from geometry_msgs.msg import Point, PointStamped

    return PointStamped(point=Point(x=float(x), y=float(y)))


def aim_at(probe, camera, publisher, street, target):
    """Returns once the fovea is there."""
    probe.wait(
        lambda: centre(camera.step(street, "fovea")) == pytest.approx(target, abs=4),
        meanwhile=lambda: publisher.publish(point(*target)),
    )


def test_every_topic_carries_the_frames_header_and_the_librarys_result(probe, node, bridge, street, tiny_model):
    camera = probe.camera(node)
    names = [name for name, topic in TOPICS.items() if not (topic.needs_camera or topic.needs_mount)]
    got = dict(zip(names, camera.segment(street, *names), strict=True))
    with Segmenter(Settings(model=tiny_model, backend="cpu", precision="fp32")) as segmenter:
        expected = segmenter.segment(street, set().union(*(topic.needs for topic in TOPICS.values())))
        classes = segmenter.manifest.classes

    assert {message.header.frame_id for message in got.values()} == {"camera_optical"}
    for name, pixels, encoding in (
        ("segmentation", expected.mask, "mono8"),
        ("segmentation_refined", expected.refined, "mono8"),
        ("confidence", expected.confidence, "mono8"),
        ("markings", expected.markings, "mono8"),
        ("heatmap", expected.heatmap, "32FC1"),
        ("color", colorize(expected.mask, classes), "rgb8"),
        ("color_refined", colorize(expected.refined, classes), "rgb8"),
    ):
        assert got[name].encoding == encoding
        assert np.array_equal(bridge.imgmsg_to_cv2(got[name]), pixels), name
    for name, mask in (("segmentation", expected.mask), ("segmentation_refined", expected.refined)):
        assert np.array_equal(bridge.compressed_imgmsg_to_cv2(got[f"{name}/compressed"]), mask)
    for name in ("overlay", "heatmap_color"):
        assert bridge.imgmsg_to_cv2(got[name], "bgr8").shape == street.shape
    assert expected.mask.shape == (240, 320) and len(np.unique(expected.mask)) > 3

    roi, fovea = got["fovea"].roi, expected.fovea
    assert (roi.x_offset, roi.y_offset, roi.width, roi.height) == (fovea.x, fovea.y, 160, 120)
    assert got["fovea"].score == pytest.approx(fovea.score)
    boxes = [(box.x, box.y, box.width, box.height, box.score, box.class_id) for box in got["boxes"].boxes]
    assert boxes == [pytest.approx(tuple(vars(box).values())) for box in expected.boxes]
    assert (got["info"].mode, got["info"].backend) == ("accurate", "cpu") and got["info"].seconds > 0


def test_a_late_subscriber_gets_the_classes(probe, node, tiny_model):
    from rclpy.qos import DurabilityPolicy, QoSProfile

    heard = probe.listen("/foveanet/classes", CLASSES, QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL))
    [message] = probe.wait(lambda: heard)
    assert [(c.id, c.name, c.category, (c.red, c.green, c.blue)) for c in message.classes] == [
        (index, entry.name, entry.category, entry.color)
        for index, entry in enumerate(Manifest.load(tiny_model).classes)
    ]
    assert message.IGNORED == IGNORED


def test_only_what_has_a_subscriber_is_computed(probe, node, street):
    def asked():
        return [line.split()[2:] for line in node.log[start:].splitlines() if line.startswith("asked for ")]

    camera = probe.camera(node)
    probe.wait(lambda: not any(probe.node.count_subscribers(f"/foveanet/camera/{name}") for name in TOPICS))
    received = int(camera.status()["frames received"])
    start = len(node.log)
    node.rig(trace=True)
    camera.status(lambda status: int(status["frames received"]) > received + 2, lambda: camera.send(street))
    assert asked() == []
    camera.segment(street, "fovea")
    assert asked()[-1] == [Output.FOVEA]
    camera.segment(street, "color")
    assert asked()[-1] == [Output.FOVEA, Output.MASK]


def test_a_new_subscriber_finds_every_graph_loaded(probe, node, street):
    camera, start = probe.camera(node), len(node.log)
    node.rig(trace=True)
    camera.segment(street[:200], "fovea")  # A new size, so nothing is left from other tests.
    loaded = node.log.count("loading", start)
    camera.segment(street[:200], "overlay", "boxes", "confidence", "heatmap")
    assert node.log.count("loading", start) == loaded > 10


def test_the_raw_mask_does_not_wait_for_the_refined_one(probe, node, street):
    camera = probe.camera(node)
    camera.segment(street, "segmentation", "fovea", "segmentation_refined")
    node.rig(hold=True)
    mask, _ = camera.step(street, "segmentation", "fovea")
    assert not camera.answers(mask.header, "segmentation_refined")
    node.rig()
    probe.wait(lambda: camera.answers(mask.header, "segmentation_refined"))


def test_the_vehicles_body_is_ignored_and_does_not_draw_the_fovea(probe, node, bridge, street):
    fovea, *masks = probe.camera(node, "mirror").segment(street, "fovea", "segmentation", "segmentation_refined")
    for mask in masks:
        ignored = bridge.imgmsg_to_cv2(mask) == IGNORED
        assert ignored[:, :160].all() and not ignored[:, 160:].any()
    unmasked_fovea, unmasked = probe.camera(node).segment(street, "fovea", "segmentation")
    assert IGNORED not in unmasked.data
    assert centre(fovea)[0] > max(160, centre(unmasked_fovea)[0])


def test_sensor_noise_does_not_move_the_fovea(probe, node, street):
    camera, noise = probe.camera(node), np.random.default_rng(0)
    camera.segment(street, "fovea")
    frames = (cv2.add(street, noise.integers(0, 12, street.shape, np.uint8)) for _ in range(20))
    centres = [centre(camera.step(frame, "fovea")) for frame in frames]
    assert np.ptp(centres[5:], axis=0).max() <= 2


def test_a_planner_points_the_fovea_and_lets_it_go(probe, node, street):
    camera, aim = probe.camera(node, "aimed"), probe.publisher("/foveanet/aimed/aim", AIM)
    natural = centre(camera.segment(street, "fovea"))

    def wait_for(target, meanwhile=lambda: None):
        probe.wait(lambda: centre(camera.step(street, "fovea")) == pytest.approx(target, abs=16), meanwhile)

    aim_at(probe, camera, aim, street, (235, 65))
    wait_for((80, 180), meanwhile=lambda: aim.publish(point(-1e30, 1e30)))
    wait_for(natural, meanwhile=lambda: aim.publish(point("nan", 0)))

    aim_at(probe, camera, aim, street, (235, 65))
    assert probe.set_parameter(node, "aim_timeout", 0.01).successful
    wait_for(natural)
    assert probe.set_parameter(node, "aim_timeout", 600).successful


def test_nothing_stale_survives_a_jump_back_in_time(probe, node, street):
    camera, aim = probe.camera(node, "looping"), probe.publisher("/foveanet/looping/aim", AIM)
    first = camera.segment(street, "fovea", "segmentation")
    aim_at(probe, camera, aim, street, (235, 65))
    probe.node.destroy_publisher(aim)
    camera.status()  # The last aim has arrived by now.
    camera.step(street[::-1].copy())
    again = camera.step(street, "fovea", "segmentation", stamp=(0, 5))
    assert (again[0].roi, again[1].data) == (first[0].roi, first[1].data)


def test_a_stamp_that_is_slightly_early_keeps_the_aim(probe, node, street):
    camera, aim = probe.camera(node, "aimed"), probe.publisher("/foveanet/aimed/aim", AIM)
    camera.segment(street, "fovea")
    aim_at(probe, camera, aim, street, (235, 65))
    probe.node.destroy_publisher(aim)
    camera.status()  # The last aim has arrived by now.
    stamp = camera.step(street, "fovea").header.stamp
    early = camera.step(street, "fovea", stamp=(stamp.sec, stamp.nanosec - 1_000_000))
    assert centre(early) == pytest.approx((235, 65), abs=4)


def test_a_calibration_gives_a_sibling_camera_info_and_the_foveas_frustum(probe, node, street):
    from sensor_msgs.msg import CameraInfo

    camera, publisher = probe.camera(node, "calibrated"), probe.publisher("/calibrated/camera_info", CAMERA_INFO)
    k = [600.0, 0.0, 330.0, 0.0, 500.0, 230.0, 0.0, 0.0, 1.0]
    camera.listen("camera_info", CAMERA_INFO)
    markers = camera.listen("fovea_marker", MARKER)
    camera.segment(street, "fovea")
    assert not markers

    def calibrate():
        publisher.publish(CameraInfo(width=640, height=480, binning_x=2, binning_y=2, k=k))
        camera.send(street)

    probe.wait(lambda: markers, calibrate)
    fovea, info, marker = camera.segment(street, "fovea", "camera_info", "fovea_marker")
    assert list(info.k) == k
    seen = {(round((600 * p.x / p.z + 330) / 2), round((500 * p.y / p.z + 230) / 2)) for p in marker.points if p.z}
    left, top = fovea.roi.x_offset, fovea.roi.y_offset
    assert seen == {(x, y) for x in (left, left + 160) for y in (top, top + 120)}

    other_size = camera.step(street[:200], "fovea").header
    camera.step(street, "camera_info", "fovea_marker")
    assert not camera.answers(other_size, "camera_info") and not camera.answers(other_size, "fovea_marker")
