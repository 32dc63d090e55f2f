"""`foveanet segment --also` and `foveanet evaluate`."""

import csv
import json

import av
import cv2
import numpy as np
import pytest
import yaml

from foveanet_ros import Ground, Observation, Output, Pose, RectifiedCamera, Segmenter, Settings
from foveanet_ros.cli.main import main
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.bags.writer import BagWriter
from foveanet_ros.media.images import read_image
from foveanet_ros.media.video_writer import VideoWriter
from foveanet_ros.observation import SECOND
from foveanet_ros.resources import resource
from foveanet_ros.sample import Label, bag, render, sensors
from foveanet_ros.topics import TOPICS


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return bag.write_bag(tmp_path_factory.mktemp("ground") / "drive", 3, 320, 240)


@pytest.fixture
def run(tiny_model, tmp_path):
    settings = ["--model", tiny_model, "--backend", "cpu", "--precision", "fp32", "--mode", "fast", "--no-refine"]
    return lambda command, *words: main(list(map(str, [command, "--output", tmp_path / "out", *settings, *words])))


def rewritten(drive, folder, change):
    """`change` gives a message's new time, or None to leave it out."""
    timed = [(change(message), message) for message in Bag(drive).messages()]
    with BagWriter(folder) as writer:
        for time, message in sorted((pair for pair in timed if pair[0]), key=lambda pair: pair[0]):
            writer.record(message.topic, time, message.deserialize())
    return folder


def written(tmp_path, topic):
    result = Bag(next((tmp_path / "out/bags").iterdir()), ["/foveanet/camera/segmentation"])
    return [message.deserialize() for message in result.messages([f"/foveanet/{topic}"])]


def test_tf_and_calibration_may_be_recorded_after_the_first_frames(run, drive, tmp_path):
    def delay(message):
        return message.time + (SECOND // 2 if message.topic in ("/tf_static", "/camera/camera_info") else 0)

    also = [f"--also={name}" for name in ("costmap", "points", "camera_info", "label_info")]
    assert run("segment", rewritten(drive, tmp_path / "late", delay), *also) == 0
    counts = [len(written(tmp_path, topic)) for topic in ("costmap", "points", "camera/camera_info", "label_info")]
    assert counts == [3, 3, 3, 1]


def test_a_gap_in_the_frames_leaves_an_unknown_costmap(run, drive, tmp_path):
    gap = rewritten(drive, tmp_path / "gap", lambda m: m.time + (3 * SECOND if m.time > bag.START else 0))
    assert run("segment", gap, "--also", "costmap") == 0
    known = [bool(grid.data.max() >= 0) for grid in written(tmp_path, "costmap")]
    assert known[0] and not known[1] and known[-2:] == [True, True]


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("/tf_static", "no transform from base_link"),
        ("/camera/camera_info", "No CameraInfo"),
        (bag.LIDAR_TOPIC, "no PointCloud2"),
    ],
)
def test_what_a_bag_lacks_is_reported_and_its_masks_are_written(run, drive, tmp_path, lost, cause):
    lacking = rewritten(drive, tmp_path / "lacking", lambda message: message.topic != lost and message.time)
    assert run("segment", lacking, "--also", "points") == 3
    (outcome,) = json.loads((tmp_path / "out/foveanet-report.json").read_bytes())["inputs"]
    assert cause in outcome["problems"][0] and outcome["frames"] == 3
    assert not written(tmp_path, "points")


def test_a_video_takes_its_mount_from_options(run, tmp_path, capsys):
    with VideoWriter(tmp_path / "clip.mp4") as video:
        for index in range(2):
            video.write(render(index, 320, 240).image, index * SECOND // 15)
    also = [f"--also={name}" for name in ("costmap", "scan", "detections", "overlay/compressed")]
    assert run("segment", tmp_path / "clip.mp4", *also, "--field-of-view", 62.6) == 1
    assert "--height" in capsys.readouterr().err

    assert run("segment", tmp_path / "clip.mp4", *also, "--field-of-view", 62.6, "--height", 1.4, "--cost=road=9") == 0
    folder = tmp_path / "out/videos/clip"
    costs = cv2.imread(str(folder / "costmap/000001.png"), cv2.IMREAD_UNCHANGED)
    assert costs[125 - 28, 125] == 9 and (costs[125:] == 255).all()
    assert cv2.imread(str(folder / "overlay/compressed/000001.jpg")).shape == (240, 320, 3)
    with (folder / "scan.csv").open() as file:
        assert [float(row["range_max"]) > 20 for row in csv.DictReader(file)] == [True, True]
    with av.open(folder / "overlay.mp4") as overlay:
        assert overlay.streams.video[0].width == 320 + 180


def test_a_turned_image_gives_the_upright_ones_mask(run, tmp_path):
    image = render(0, 320, 240).image[..., ::-1]
    cv2.imwrite(str(tmp_path / "upright.png"), image)
    cv2.imwrite(str(tmp_path / "turned.png"), np.rot90(image, 3))
    assert run("segment", tmp_path / "upright.png") == run("segment", tmp_path / "turned.png", "--rotation", 270) == 0
    upright, turned = (cv2.imread(str(tmp_path / f"out/masks/{name}.png"), 0) for name in ("upright", "turned"))
    assert np.array_equal(turned, np.rot90(upright, 3))


def test_evaluate_scores_a_bag_against_its_lidar_and_sees_a_wrong_pitch(run, drive, tmp_path):
    def passable(kind):
        cells = json.loads((tmp_path / "out/free_space.json").read_bytes())["cells"][kind]
        return cells["passable"] / sum(cells.values())

    assert run("evaluate", drive, "--mode", "accurate") == 0  # At the tiny size, fast sees obstacles all over the road.
    right = passable("tall")
    assert passable("flat") > 0.5
    assert run("evaluate", drive, "--mode", "accurate", "--height", 1.4, "--pitch", -8) == 0
    assert passable("tall") > right + 0.2


@pytest.mark.data
def test_in_queueing_traffic_few_tall_cells_are_passable_and_most_flat_ones(data, tmp_path):
    arguments = ["evaluate", data / "kitti-drive", "--lidar-height", 1.63, "--backend", "cpu", "--output", tmp_path]
    assert main(list(map(str, arguments))) == 0
    tall, flat = json.loads((tmp_path / "free_space.json").read_bytes())["cells"].values()
    assert tall["passable"] <= 0.02 * sum(tall.values())
    assert flat["passable"] >= 0.52 * sum(flat.values())


@pytest.mark.data
def test_a_real_pedestrians_points_and_detection_are_where_the_person_stands(data):
    folder = data / "kitti-objects"
    lines = (line.split() for line in (folder / "calib/000000.txt").read_text().strip().splitlines())
    numbers = {words[0]: np.array(words[1:], float) for words in lines}
    from_lidar = numbers["Tr_velo_to_cam:"].reshape(3, 4)
    to_camera = Pose(numbers["R0_rect:"].reshape(3, 3), np.zeros(3)) @ Pose(from_lidar[:, :3], from_lidar[:, 3])
    frame, lidar = read_image(folder / "image_2/000000.jpg"), Pose.from_quaternion((0, 0, 1.73))
    camera = RectifiedCamera(frame.width, frame.height, np.eye(3), p=numbers["P2:"])
    observation = Observation(frame, camera=camera, pose=lidar @ to_camera.inverse())
    with Segmenter(Settings(backend="cpu")) as segmenter:
        result = segmenter.segment(observation, [Output.MASK, Output.CONFIDENCE, Output.BOXES])
        view = Ground(segmenter.manifest.classes).view(observation, result)

    points = np.fromfile(folder / "velodyne/000000.bin", "<f4").reshape(-1, 4)[:, :3]
    person = to_camera.apply(points[view.label(points, lidar)[0] == Label.PEDESTRIAN])
    outside = np.abs(person - (1.84, 1.47 - 1.89 / 2, 8.41)) - (1.2 / 2, 1.89 / 2, 0.48 / 2)
    assert len(person) > 300 and (np.linalg.norm(outside.clip(0), axis=1) <= 0.3).mean() >= 0.9
    feet = observation.pose.apply([(1.84, 1.47, 8.41)])[0, :2]
    (found,) = [entry for entry in view.detections if entry.box.class_id == Label.PEDESTRIAN]
    assert np.linalg.norm(found.position - feet) <= 1


def test_the_nav2_file_suits_the_sample_cameras_scan(scene):
    nav2 = yaml.safe_load((resource("config") / "nav2.yaml").read_bytes())
    source = nav2["local_costmap"]["local_costmap"]["ros__parameters"]["camera_layer"]["camera"]
    monitor = nav2["collision_monitor"]["ros__parameters"]
    scan = scene().view(sensors.camera_of(render(0, 320, 240)), sensors.CAMERA_MOUNT).scan
    assert scan.range_min <= source["raytrace_min_range"] < source["obstacle_max_range"] < scan.range_max
    assert json.loads(monitor["stop_ahead"]["points"])[0][0] > scan.range_min + 1
    assert source["topic"] == monitor["camera"]["topic"] == f"/foveanet/camera/{TOPICS['scan'].name}"
