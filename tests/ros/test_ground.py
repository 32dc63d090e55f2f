"""The costmap, the scan, points and detections, from the real node."""

from itertools import count

import cv2
import numpy as np
import pytest

from foveanet_ros import IGNORED, Pose
from foveanet_ros.cli.main import main
from foveanet_ros.ground.transforms import TF_MESSAGE
from foveanet_ros.media.bags.message import make, message_types
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.message_fields import camera_info_fields
from foveanet_ros.observation import SECOND, stamp_of
from foveanet_ros.sample import Label, bag, render, sensors
from foveanet_ros.topics import CAMERA_INFO, COMPRESSED_IMAGE, COSTMAP, LABEL_INFO

SHOT = render(0, 320, 240)
MOUNTED = {"height": 1.4, "field_of_view": 62.6}
PATIENT = {"warn_after": 600.0, "ground": {"timeout": 600.0}}  # Tests repeat one frame, on a busy computer.
_stamps = count(1)


def serialized(message):
    return bytes(message_types().serialize_cdr(message, message.__msgtype__))


def latched():
    from rclpy.qos import DurabilityPolicy, QoSProfile

    return QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def cells(grid):
    return np.array(grid.data, np.int8).reshape(grid.info.height, grid.info.width)


def knows(grid, ahead):
    """Whether any cell is known ahead of the vehicle, or else behind it."""
    half = grid.info.width // 2
    return bool((cells(grid)[:, half:] if ahead else cells(grid)[:, :half]).max() >= 0)


def next_stamp():
    return divmod(500 * SECOND + next(_stamps) * SECOND // 100, SECOND)


def class_ids(cloud):
    (offset,) = [field.offset for field in cloud.fields if field.name == "class_id"]
    return np.frombuffer(cloud.data, np.uint8)[offset :: cloud.point_step]


def test_without_calibration_or_tf_the_topics_are_silent_and_say_why_until_both_come(probe, start_node):
    camera = probe.camera(start_node(**PATIENT))
    grids, scans = probe.listen("/foveanet/costmap", COSTMAP.type), camera.listen("scan")

    def says(words, without="nothing"):
        def matches(status):
            return words in status["message"] and without not in status["message"]

        return camera.status(matches, lambda: camera.send(SHOT.image, next_stamp()), period=0.2)

    status = says("No scan, costmap from this camera. No CameraInfo")
    assert "no transform from base_link to camera_optical" in status["message"] and status["level"] == 1
    info = make(CAMERA_INFO, **camera_info_fields(sensors.camera_of(SHOT), make))
    probe.publisher("/camera/camera_info", CAMERA_INFO, latched()).publish(serialized(info))
    says("no transform", without="CameraInfo")

    moving = probe.publisher("/tf", TF_MESSAGE)
    probe.wait(moving.get_subscription_count)
    moving.publish(serialized(bag.tf_message(SECOND, "base_link", {"camera_optical": sensors.CAMERA_MOUNT})))
    says("base_link to camera_optical is older than the sensor's stamp")
    assert not grids and not scans

    static = probe.publisher("/tf_static", TF_MESSAGE, latched())
    static.publish(serialized(bag.tf_message(0, "base_link", {"camera_optical": Pose.mount(0)})))
    says("0.00 m above base_link")
    static.publish(serialized(bag.tf_message(0, "base_link", {"camera_optical": sensors.CAMERA_MOUNT})))
    says("OK")
    probe.wait(lambda: grids and scans)
    grid, scan = grids[-1], scans[-1]
    assert (grid.header.frame_id, scan.header.frame_id) == ("base_link", "base_link")
    assert (grid.info.width, grid.info.origin.position.x, grid.info.origin.orientation.w) == (250, -25, 1)
    assert cells(grid)[125, 125 + 35] == 0 and not knows(grid, ahead=False)
    assert scan.angle_max == pytest.approx(scan.angle_min + (len(scan.ranges) - 1) * scan.angle_increment)


def test_the_cells_of_a_camera_that_stops_or_is_blinded_or_stale_become_unknown(probe, start_node):
    mounts = {"front": MOUNTED, "rear": MOUNTED | {"yaw": 180.0}}
    node = start_node(cameras=["front", "rear"], mode="fast", warn_after=600.0, ground={"timeout": 2.0}, **mounts)
    front, rear = probe.camera(node, "front"), probe.camera(node, "rear")
    grids, scans = probe.listen("/foveanet/costmap", COSTMAP.type), front.listen("scan")

    def play(pictures, until, stamp=next_stamp):
        def send():
            for camera, picture in pictures.items():
                camera.send(picture, stamp())

        grids.clear()
        probe.wait(lambda: grids and (knows(grids[-1], True), knows(grids[-1], False)) == until, send, period=0.2)

    play({front: SHOT.image, rear: SHOT.image}, until=(True, True))
    play({front: SHOT.image}, until=(True, False))
    play({}, until=(False, False))
    assert scans

    play({front: SHOT.image, rear: SHOT.image}, until=(True, True))
    front.segment(SHOT.image)
    dark = front.step(SHOT.image // 32, "segmentation", stamp=next_stamp()).header
    play({front: SHOT.image // 32, rear: SHOT.image}, until=(False, True))
    assert max(stamp_of(scan.header) for scan in scans if stamp_of(scan.header) < 600 * SECOND) < stamp_of(dark)

    def seconds_ago(seconds):
        return lambda: divmod(probe.node.get_clock().now().nanoseconds - seconds * SECOND, SECOND)

    play({front: SHOT.image}, until=(True, False), stamp=seconds_ago(0))
    play({front: SHOT.image}, until=(False, False), stamp=seconds_ago(30))
    assert stamp_of(grids[-1].header) < probe.node.get_clock().now().nanoseconds - 20 * SECOND


def test_a_turned_camera_with_parameters_for_its_mount_serves_every_topic(probe, start_node):
    settings = {"rotation": 90, "height": 1.4, "field_of_view": 49.0}
    camera = probe.camera(
        start_node(camera=settings, warn_after=600.0, ground={"costs": {"road": 7}, "timeout": 600.0})
    )
    grids = probe.listen("/foveanet/costmap", COSTMAP.type)
    labels = probe.listen("/foveanet/label_info", LABEL_INFO, latched())
    turned = np.ascontiguousarray(np.rot90(SHOT.image))
    mask, jpeg = camera.segment(turned, "segmentation", "overlay/compressed")

    road = np.rot90(SHOT.labels == Label.ROAD)
    assert (np.frombuffer(mask.data, np.uint8).reshape(320, 240)[road] == Label.ROAD).mean() > 0.8
    assert cv2.imdecode(np.frombuffer(jpeg.data, np.uint8), cv2.IMREAD_COLOR).shape == turned.shape
    probe.wait(lambda: grids and labels, lambda: camera.send(turned), period=0.2)
    assert cells(grids[-1])[125, 125 + 28] == 7
    assert {(entry.class_id, entry.class_name) for entry in labels[0].class_map} >= {(3, "road"), (9, "pedestrian")}


def test_a_bag_gives_the_same_live_as_offline_and_a_lone_cloud_gets_no_labels(tmp_path, tiny_model, probe, start_node):
    from rclpy.serialization import deserialize_message

    from foveanet_ros.ros.messages import message_type

    source = Bag(bag.write_bag(tmp_path / "drive", 4, 320, 240))
    names = [
        "costmap",
        "points",
        "camera/scan",
        "camera/detections",
        "camera/overlay/compressed",
        "camera/fovea_marker",
    ]
    also = [f"--also={name.removeprefix('camera/')}" for name in names]
    settings = ["--model", str(tiny_model), "--backend", "cpu", "--precision", "fp32"]
    assert main(["segment", str(source.path), "--output", str(tmp_path / "out"), *also, *settings]) == 0
    offline = Bag(tmp_path / "out/bags/drive", ["/foveanet/camera/segmentation"])

    node = start_node(camera={"topic": bag.CAMERA_TOPIC}, **PATIENT)
    camera = probe.camera(node, topic=bag.CAMERA_TOPIC, type_name=COMPRESSED_IMAGE)
    live = {name: probe.listen(f"/foveanet/{name}", offline.topics[f"/foveanet/{name}"]) for name in names}
    publishers = {
        bag.CAMERA_TOPIC: camera.publisher,
        "/tf_static": probe.publisher("/tf_static", TF_MESSAGE, latched()),
    }
    publishers |= {topic: probe.publisher(topic, source.topics[topic]) for topic in source.topics.keys() - publishers}
    recorded = list(source.messages())

    def play_at(message, stamp):
        content = message.deserialize()
        if hasattr(content, "header"):
            content.header.stamp.sec, content.header.stamp.nanosec = divmod(stamp, SECOND)
        publishers[message.topic].publish(serialized(content))

    def connect():
        stamp = 5000 * SECOND + next(_stamps) * SECOND  # So the bag then starts with a jump back.
        for message in recorded[:5]:
            play_at(message, stamp)

    probe.wait(lambda: all(live.values()) and class_ids(live["points"][-1]).min() != IGNORED, connect, period=0.5)
    camera.status()
    camera.status()

    def answers(stamp):
        found = [[message for message in live[name] if stamp_of(message.header) == stamp] for name in names]
        return all(found) and [messages[-1] for messages in found]

    expected = zip(*(offline.messages([f"/foveanet/{name}"]) for name in names), strict=True)
    for start, messages in zip(range(1, len(recorded), 4), expected, strict=True):
        transform, info, cloud, frame = recorded[start : start + 4]
        for message in (transform, info, frame, cloud):
            publishers[message.topic].publish(message.cdr())
        for got, message in zip(probe.wait(lambda time=frame.time: answers(time)), messages, strict=True):
            assert repr(got) == repr(deserialize_message(message.cdr(), message_type(message.type)))  # NaN included.

    truth = sensors.sweep(render(3, 320, 240))[1]
    labelled = class_ids(live["points"][-1]) != IGNORED
    assert 0.08 < labelled.mean() < 0.5 and (class_ids(live["points"][-1]) == truth)[labelled].mean() > 0.6
    assert [field.name for field in live["points"][-1].fields] == [*sensors.POINT.names, "class_id", "confidence"]

    play_at(cloud, cloud.time + SECOND // 5)
    probe.wait(lambda: stamp_of(live["points"][-1].header) > cloud.time)
    assert (class_ids(live["points"][-1]) == IGNORED).all()
    camera.name = "points"
    assert camera.status(lambda status: "max_skew" in status["message"])["clouds labelled"] != "0"
