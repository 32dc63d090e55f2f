import numpy as np
import pytest

from foveanet_ros import IGNORED, Box
from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.datasets.classes import CAMVID
from foveanet_ros.ground.cloud import POINT_CLOUD, Cloud, CloudError
from foveanet_ros.ground.messages import cloud_fields
from foveanet_ros.ground.view import Ground
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.media.bags.message import make
from foveanet_ros.sample import Label

CAMERA, MOUNT = CameraModel.pinhole(640, 360, 70), Pose.mount(1.5, x=1)
PERSON = (Label.PEDESTRIAN, (8, 0.8, 0), (8.3, 1.3, 1.8))
WALL = (Label.BUILDING, (15, -20, 0), (16, 20, 6))


def sweep(world, eye):
    azimuth, elevation = np.radians(np.meshgrid(np.arange(0, 360, 0.25), np.arange(-20, 5, 0.6))).reshape(2, -1)
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
    labels, lengths = world.cast(eye, rays)
    hit = lengths < 80
    return eye + rays[hit] * lengths[hit, None], labels[hit]


def test_points_get_their_class_and_those_that_only_the_lidar_sees_get_none(scene):
    world = scene(PERSON, WALL)
    points, truth = sweep(world, np.array([0, -0.5, 2.0]))
    class_ids, confidences = world.view(CAMERA, MOUNT).label(points)
    labelled = class_ids != IGNORED
    assert not labelled[points[:, 0] < 1].any()
    assert (truth[class_ids == Label.PEDESTRIAN] == Label.PEDESTRIAN).mean() > 0.95
    assert (class_ids[truth == Label.PEDESTRIAN] == Label.PEDESTRIAN).mean() > 0.9
    assert (class_ids == truth)[labelled].mean() > 0.98
    assert labelled[(points[:, 0] > 6) & (np.abs(points[:, 1]) < 3)].mean() > 0.85
    assert np.array_equal(confidences, np.where(labelled, 255, 0))


def test_lost_returns_and_empty_clouds_are_harmless(scene):
    view = scene().view(CAMERA, MOUNT)
    points = [(np.nan, 0, 0), (np.inf, 0, 0), (1e38, 1e38, 0), (1, 0, 1.5), (10, 0, 0)]
    assert view.label(points)[0].tolist() == [IGNORED] * 4 + [Label.ROAD]
    assert view.label(np.empty((0, 3)))[0].shape == (0,)


def test_a_box_that_ends_at_the_knees_is_placed_by_the_masks_feet(scene):
    (left, top), (right, knees) = CAMERA.project(MOUNT.inverse().apply([(8, 1.3, 1.8), (8, 0.8, 0.5)])).tolist()
    box = Box(left, top, right - left, knees - top, 0.9, Label.PEDESTRIAN)
    (detection,) = scene(PERSON).view(CAMERA, MOUNT, boxes=(box,)).detections
    assert detection.position == pytest.approx((8, 1.05), abs=0.1)
    assert detection.covariance[0, 0] ** 0.5 == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("roll", [0, 90, 180, 270])
def test_without_a_detector_patches_are_detected_however_the_camera_is_turned(scene, roll):
    (detection,) = scene(PERSON).view(CAMERA, Pose.mount(1.5, roll=roll, x=1)).detections
    assert detection.box.class_id == Label.PEDESTRIAN
    assert detection.position == pytest.approx((8, 1.05), abs=0.1)
    assert (detection.box.width > detection.box.height) == (roll in (90, 270))


def test_an_obstacle_is_detected_beside_the_detectors_boxes(scene):
    ground = Ground([*CAMVID, SemanticClass(name="obstacle", category="object", color=(0, 0, 0))])
    view = scene((11, (9, -1.2, 0), (9.4, -0.8, 0.3)), PERSON).view(CAMERA, MOUNT, ground, boxes=())
    (detection,) = view.detections
    assert (detection.box.class_id, *detection.position) == pytest.approx((11, 9, -1), abs=0.15)


def test_someone_whose_feet_are_hidden_has_no_place(scene):
    (detection,) = scene(PERSON, (Label.FENCE, (6, -3, 0), (6.1, 3, 1))).view(CAMERA, MOUNT).detections
    assert detection.position is None


def cloud_message(records, height=1, padding=0, **changes):
    codes = {"f4": 7, "f8": 8, "u2": 4, "u1": 2}
    fields = [
        make("sensor_msgs/msg/PointField", name=name, offset=offset, datatype=codes[kind.str[1:]], count=1)
        for name, (kind, offset) in records.dtype.fields.items()
    ]
    rows = np.pad(records.view(np.uint8).reshape(height, -1), ((0, 0), (0, padding)))
    values = {"height": height, "width": len(records) // height, "point_step": records.itemsize}
    values |= {"row_step": rows.shape[1], "fields": fields, "data": rows.reshape(-1)}
    return make(POINT_CLOUD, **(values | {"is_bigendian": records.dtype[0].str[0] == ">"} | changes))


@pytest.mark.parametrize("number", ["<f4", "<f8", ">f4"])
@pytest.mark.parametrize(("height", "padding"), [(1, 0), (2, 5)])
def test_a_cloud_keeps_its_own_fields_in_any_layout(number, height, padding):
    kind = [("z", number), ("ring", "<u2"), ("x", number), ("y", number), ("confidence", "u1")]
    records = np.array([(n + 0.5, n, 2 * n, 3 * n, 9) for n in range(6)], kind)
    cloud = Cloud(cloud_message(records, height, padding))
    assert cloud.points().tolist() == [[2 * n, 3 * n, n + 0.5] for n in range(6)]
    fields = cloud_fields(cloud, np.arange(6, dtype=np.uint8), np.full(6, 200, np.uint8), make)
    offsets = {field.name: field.offset for field in fields["fields"]}
    rows = fields["data"].reshape(6, fields["point_step"])
    assert rows[:, : records.itemsize].tobytes() == records.tobytes()
    assert rows[:, offsets["foveanet_class_id"]].tolist() == list(range(6))
    assert rows[:, offsets["foveanet_confidence"]].tolist() == [200] * 6
    assert (fields["height"], fields["row_step"] * height) == (height, len(fields["data"]))


def test_an_empty_cloud_stays_empty():
    cloud = Cloud(cloud_message(np.zeros(2, [(axis, "<f4") for axis in "xyz"]), width=0))
    nothing = np.empty(0, np.uint8)
    assert len(cloud.points()) == len(cloud_fields(cloud, nothing, nothing, make)["data"]) == 0


@pytest.mark.parametrize(
    ("axes", "changes", "cause"),
    [("xy", {}, "no float field z"), ("xyz", {"width": 9}, "too few"), ("xyz", {"width": 10**8}, "limit")],
)
def test_a_broken_cloud_is_refused_with_the_cause(axes, changes, cause):
    with pytest.raises(CloudError, match=cause):
        Cloud(cloud_message(np.zeros(4, [(axis, "<f4") for axis in axes]), **changes))
