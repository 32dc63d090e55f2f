import numpy as np
import pytest

from foveanet_ros import IGNORED, FoveaNetError, Frame, Result
from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.datasets.classes import CAMVID, CITYSCAPES
from foveanet_ros.errors import CalibrationError, ModelError
from foveanet_ros.ground.classes import THING, VEHICLE, roles
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.ground.view import Ground
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.observation import Observation
from foveanet_ros.sample import Label

PINHOLE = CameraModel.pinhole(960, 540, 70)
DISTORTED = CameraModel(960, 540, (700, 0, 470, 0, 700, 280, 0, 0, 1), (-0.2, 0.05, 0.001, -0.001, 0))
FISHEYE = CameraModel(1280, 720, (480, 0, 640, 0, 480, 360, 0, 0, 1), (0.02, -0.004, 0, 0), "equidistant")
SMALL = CameraModel.pinhole(480, 270, 70)
LEVEL = Pose.mount(1.6, x=1.2)
RIGS = {
    "pinhole": [(PINHOLE, LEVEL)],
    "distorted": [(DISTORTED, LEVEL)],
    "fisheye": [(FISHEYE, Pose.mount(2.0, pitch=10, x=1.2))],
    "pitched": [(PINHOLE, Pose.mount(2.2, pitch=18, x=1.2))],
    "rolled": [(PINHOLE, Pose.mount(1.6, pitch=4, roll=17, x=1.2))],
    "on its side": [(PINHOLE, Pose.mount(1.6, roll=90, x=1.2))],
    "two that overlap": [(PINHOLE, Pose.mount(1.6, yaw=25, y=0.4)), (DISTORTED, Pose.mount(1.9, yaw=-25, y=-0.4))],
}
WALL = (Label.BUILDING, (13.93, -9, 0), (14.5, -0.55, 3))
CRATE = (Label.FENCE, (9.47, 1.05, 0), (10.2, 2.15, 2.5))


def at(costmap, x, y):
    return costmap.cells.reshape(-1)[costmap.index(np.asarray(x, float), np.asarray(y, float))]


def ranges_towards(scan, *degrees):
    return [scan.ranges[np.abs(scan.angles - np.radians(angle)).argmin()] for angle in degrees]


def car(x, y=0.0, body=0.35):
    wheels = [(Label.VEHICLE, (x + 0.7, y + side - 0.1, 0), (x + 1.3, y + side + 0.1, 0.6)) for side in (-0.8, 0.8)]
    return [(Label.VEHICLE, (x, y - 0.9, body), (x + 4, y + 0.9, 1.7)), *wheels]


@pytest.mark.parametrize("rig", RIGS)
def test_the_grounds_edges_are_within_one_cell_out_to_15_metres(scene, rig):
    world = scene(WALL, CRATE)
    first, *others = [world.view(camera, pose).costmap for camera, pose in RIGS[rig]]
    costmap = first.merged(*others) if others else first
    x, y = (axis.reshape(-1) for axis in costmap.centres())
    near = np.hypot(x, y) <= 15
    x, y, cells = x[near], y[near], costmap.cells.reshape(-1)[near]

    def truth(x, y):
        points, cost = np.column_stack([x, y, 0 * x]), np.full(len(x), -1)
        for camera, pose in RIGS[rig]:
            labels, lengths = world.cast(pose.translation, points - pose.translation)
            pixels = camera.project(pose.inverse().apply(points))
            seen = (lengths > 0.9999) & (pixels > -0.5).all(1) & (pixels < np.array(camera.frame_size) - 0.5).all(1)
            cost[seen] = np.where(labels == Label.ROAD, 0, 50)[seen]
        for _, low, high in world.boxes:
            cost[((points >= low) & (points <= high)).all(axis=1)] = 100
        return cost

    around = np.array([truth(x + dx, y + dy) for dx in (-0.2, 0, 0.2) for dy in (-0.2, 0, 0.2)])
    around[:, cells == -1] = np.where(around == 100, -1, around)[:, cells == -1]  # A thing's inside is hidden.
    wrong = ~(around == cells).any(axis=0)
    assert np.column_stack([x, y, cells])[wrong].round(1).tolist() == []
    assert (cells == 0).sum() > 500 and (cells == 50).any()
    for front, sides in (13.93, (-3.5, -0.9)), (9.47, (1.2, 2.0)):
        across = np.arange(*sides, 0.1)
        assert (np.max([at(costmap, 0 * across + front + dx, across) for dx in (-0.2, 0, 0.2)], axis=0) == 100).all()


@pytest.mark.parametrize("height", [0.25, 1.5, 2.8])
def test_the_road_under_a_vehicle_is_not_free_but_the_road_up_to_it_is(scene, height):
    distance = 3.5 if height < 1 else 12.0
    view = scene(*car(distance)).view(PINHOLE, Pose.mount(height))
    x, y = np.meshgrid(np.arange(distance + 0.1, distance + 4, 0.2), np.arange(-0.7, 0.8, 0.2))
    assert np.isin(at(view.costmap, x, y), (-1, 100)).all()
    assert (at(view.costmap, x, y) == 100).any(axis=1).mean() > 0.7  # Across its width, not only at the wheels.
    assert at(view.costmap, distance - 0.7, 0.1) == 0
    assert distance - 0.7 < ranges_towards(view.scan, 0)[0] <= distance + 0.1


def test_the_road_under_a_bus_that_stands_across_is_not_free(scene):
    wheels = [(Label.VEHICLE, (14.1, y - 0.5, 0), (14.4, y + 0.5, 1)) for y in (-3, 3)]
    view = scene((Label.VEHICLE, (14, -6, 0.4), (16.5, 6, 3)), *wheels).view(PINHOLE, LEVEL)
    x, y = np.meshgrid(np.arange(14.1, 16.5, 0.2), np.arange(-5.9, 6, 0.2))
    assert np.isin(at(view.costmap, x, y), (-1, 100)).all()


def test_a_pedestrians_arm_leaves_no_obstacle_far_behind(scene):
    body, arm = (Label.PEDESTRIAN, (8, -0.2, 0), (8.3, 0.2, 1.8)), (Label.PEDESTRIAN, (8, 0.2, 0.8), (8.1, 0.5, 1))
    costmap = scene(body, arm).view(PINHOLE, LEVEL).costmap
    x = costmap.centres()[0][costmap.cells == 100]
    assert len(x) and np.abs(x - 8.1).max() < 0.3


def test_a_thing_narrower_than_a_cell_is_kept_and_the_ground_behind_a_low_one_is_seen(scene):
    view = scene((Label.POLE, (7.02, 0.02, 0), (7.08, 0.08, 0.3))).view(PINHOLE, LEVEL)
    assert at(view.costmap, [7.05, 10], [0.05, 0.1]).tolist() == [100, 0]
    assert view.scan.ranges[np.isfinite(view.scan.ranges)].min() == pytest.approx(7.05, abs=0.15)


def test_the_scan_ends_at_things_clears_open_ground_and_leaves_the_unseen_alone(scene):
    scan = scene(WALL, CRATE).view(PINHOLE, LEVEL).scan
    wall, crate, lane = ranges_towards(scan, -10, 9, 1)
    assert wall == pytest.approx(13.93 / np.cos(np.radians(10)), abs=0.2)
    assert crate == pytest.approx(9.47 / np.cos(np.radians(9)), abs=0.2)
    assert lane == np.inf
    assert np.isnan(scan.ranges[-1])  # From behind the camera, this ray enters the view only far out.
    assert scan.range_min == pytest.approx(1.2 + 1.6 / (270 / PINHOLE.focal_length), abs=0.4)
    finite = scan.ranges[np.isfinite(scan.ranges)]
    assert scan.range_min <= finite.min() and finite.max() <= scan.range_max


def test_the_scan_has_no_point_behind_a_wall_beside_the_road(scene):
    scan = scene((Label.BUILDING, (0, 5, 0), (40, 6, 3))).view(PINHOLE, LEVEL).scan
    hits = np.isfinite(scan.ranges)
    assert hits.sum() > 20 and np.abs(scan.ranges[hits] * np.sin(scan.angles[hits]) - 5).max() < 0.2


def test_a_camera_that_looks_back_scans_across_the_turn_of_the_angle(scene):
    view = scene((Label.BUILDING, (-9, -20, 0), (-8, 20, 3))).view(SMALL, Pose.mount(1.2, yaw=180, pitch=10))
    angles, ranges = view.scan.angles, view.scan.ranges
    hits = np.isfinite(ranges)
    assert hits.mean() > 0.8 and np.ptp(angles) < 1.6
    assert np.median(ranges[hits] * np.cos(angles[hits])) == pytest.approx(-8, abs=0.15)


def test_a_camera_that_looks_straight_down_sees_all_around(scene):
    costmap = scene().view(SMALL, Pose.mount(3, pitch=90)).costmap
    assert at(costmap, [0.7, -0.7, 0, 0, 5], [0, 0, 1.5, -1.5, 0]).tolist() == [0, 0, 0, 0, -1]


def test_the_user_sets_the_cost_of_a_class_and_the_scan_stops_at_forbidden_ground(scene):
    usual = scene().view(SMALL, LEVEL)
    strict = scene().view(SMALL, LEVEL, Ground(CAMVID, GroundSettings(costs={"sidewalk": 100, "road": 10})))
    assert at(usual.costmap, [12, 12], [0, 5]).tolist() == [0, 50]
    assert at(strict.costmap, [12, 12], [0, 5]).tolist() == [10, 100]
    assert ranges_towards(usual.scan, 20) == [np.inf]
    assert ranges_towards(strict.scan, 20)[0] == pytest.approx(3.35 / np.sin(np.radians(20)), abs=0.3)


def test_doubtful_and_ignored_ground_is_unknown(scene):
    mask, confidence = scene().mask(SMALL, LEVEL), np.full((270, 480), 255, np.uint8)
    confidence[:, :240] = 100
    mask[240:] = IGNORED
    observation = Observation(Frame(np.zeros((270, 480, 3), np.uint8)), camera=SMALL, pose=LEVEL)
    view = Ground(CAMVID).view(observation, Result("exact", "none", 0, mask=mask, confidence=confidence))
    assert at(view.costmap, [10, 10, 5.7], [1, -1, -0.5]).tolist() == [-1, 0, -1]
    assert not np.isinf(view.scan.ranges[view.scan.angles > 0.02]).any()


def test_a_low_camera_claims_only_what_it_can_be_trusted_with(scene):
    view = scene().view(SMALL, Pose.mount(0.3))
    x, y = view.costmap.centres()
    assert 5.5 < np.hypot(x, y)[view.costmap.cells >= 0].max() <= 6.1
    assert view.scan.range_max < 6


@pytest.mark.parametrize("seed", range(12))
def test_any_mask_from_any_mount_gives_valid_results_inside_the_view(seed):
    rng = np.random.default_rng(seed)
    camera = CameraModel.pinhole(64, 48, rng.uniform(30, 140))
    pose = Pose.mount(rng.uniform(0.2, 4), rng.uniform(0, 90), *rng.uniform(-180, 180, 2), *rng.uniform(-2, 2, 2))
    mask = rng.choice([*range(11), 3, 3, 3, 3, 255], (6, 8)).astype(np.uint8).repeat(8, 0).repeat(8, 1)
    observation = Observation(Frame(np.zeros((48, 64, 3), np.uint8)), camera=camera, pose=pose)
    view = Ground(CAMVID).view(observation, Result("random", "none", 0, mask=mask))
    assert set(np.unique(view.costmap.cells)) <= {-1, 0, 50, 100}
    x, y = (axis[view.costmap.cells >= 0] for axis in view.costmap.centres())
    assert (pose.inverse().apply(np.column_stack([x, y, 0 * x]))[:, 2] > -0.2).all()
    finite = view.scan.ranges[np.isfinite(view.scan.ranges)]
    assert ((finite >= view.scan.range_min) & (finite <= view.scan.range_max)).all()
    assert all(detection.box.width > 0 for detection in view.detections)


def test_a_moved_costmap_keeps_things_where_they_are_in_the_world(scene):
    costmap = scene(CRATE).view(SMALL, LEVEL).costmap
    later = costmap.moved(Pose.from_quaternion((2, 0, 0), (0, 0, 1, 1)))  # 2 m on, and turned to the left.
    x, y = (axis[later.cells == 100] for axis in later.centres())
    assert (np.median(x), np.median(y)) == pytest.approx((1.4, -7.5), abs=0.35)


@pytest.mark.parametrize(
    ("pose", "cause"),
    [
        (None, "no `pose`"),
        (Pose.mount(0), "0.00 m above base_link"),
        (Pose.from_quaternion((0, 0, 1.5)), "optical frame"),
    ],
)
def test_a_mount_that_cannot_be_right_is_named(pose, cause):
    observation = Observation(Frame(np.zeros((270, 480, 3), np.uint8)), camera=SMALL, pose=pose)
    view = Ground(CAMVID).view(observation, Result("exact", "none", 0, mask=np.zeros((270, 480), np.uint8)))
    with pytest.raises(CalibrationError, match=cause):
        _ = view.costmap


def test_classes_are_taken_by_category():
    names = [entry.name for entry in CITYSCAPES]
    table = dict(zip(names, roles(CITYSCAPES, {"terrain": 70}).tolist(), strict=False))
    assert [table[name] for name in ("road", "sidewalk", "terrain", "wall", "bus")] == [0, 50, 70, THING, VEHICLE]
    with pytest.raises(FoveaNetError, match="no class pavement"):
        roles(CITYSCAPES, {"pavement": 10})


def test_a_model_without_ground_is_refused_by_name(scene):
    classes = [SemanticClass(name=name, category="other", color=(0, 0, 0)) for name in "abcde"]
    with pytest.raises(ModelError, match="costmap or scan"):
        _ = scene().view(SMALL, LEVEL, Ground(classes)).costmap


def test_a_grid_too_large_is_refused():
    with pytest.raises(FoveaNetError, match="over 2000 cells"):
        GroundSettings(range=200, resolution=0.01)
