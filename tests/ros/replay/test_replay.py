import itertools
import time

import pytest
import yaml

from foveanet_ros.media.bags.message import make
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.replay import setup
from foveanet_ros.resources import resource
from foveanet_ros.sample import bag as sample_bag
from foveanet_ros.topics import IMAGE, TOPICS


def shown_topics(path):
    manager = yaml.safe_load(path.read_bytes())["Visualization Manager"]
    topics = {display["Name"]: display["Topic"]["Value"] for display in manager["Displays"] if "Topic" in display}
    return manager["Global Options"]["Fixed Frame"], topics


def test_rviz_shows_only_pictures_that_the_node_publishes():
    _, topics = shown_topics(resource("config") / "foveanet.rviz")
    assert topics.pop("Fovea") == "/foveanet/camera/fovea_marker"
    assert [TOPICS[topic.removeprefix("/foveanet/camera/")].type for topic in topics.values()] == [IMAGE] * 5


def test_the_node_and_rviz_are_turned_to_a_bags_own_topics_and_frame(write_bag, frames, tmp_path):
    bag = open_recording(write_bag({"/front/image_raw": frames, "/rear/image_rect": frames}))
    assert (
        setup.node_parameters(bag, frame_by_frame=False).items()
        >= {
            "cameras": ["front", "rear"],
            "front.topic": "/front/image_raw",
            "rear.topic": "/rear/image_rect",
        }.items()
    )
    fixed_frame, topics = shown_topics(setup.write_rviz_config(bag, tmp_path))
    assert fixed_frame == "optical"
    assert (topics["Camera"], topics["Mask"]) == ("/foveanet/front/image", "/foveanet/front/color")


def test_rviz_shows_the_ground_for_a_bag_with_a_mount(tmp_path):
    drive = open_recording(sample_bag.write_bag(tmp_path / "drive", 1, 160, 120))
    fixed_frame, topics = shown_topics(setup.write_rviz_config(drive, tmp_path))
    assert fixed_frame == "base_link"
    assert {"/foveanet/costmap", "/foveanet/points", "/foveanet/camera/scan", "/foveanet/camera/overlay"} <= set(
        topics.values()
    )
    assert setup.node_parameters(drive, frame_by_frame=False)["lidar_topic"] == sample_bag.LIDAR_TOPIC


def test_the_node_finds_no_fault_with_a_player_that_starts_late_on_an_older_bag(write_bag, frames, start_node, probe):
    bag = open_recording(write_bag({"/camera/image_raw": frames}))
    node = start_node(mode="fast", warn_after=0.2, **setup.node_parameters(bag, frame_by_frame=False))
    camera = probe.camera(node)
    assert [camera.status()["message"] for _ in range(2)] == ["OK", "OK"]

    pictures = itertools.cycle(frames)
    an_hour_ago = (int(time.time()) - 3600, 0)
    camera.status(lambda status: int(status["frames received"]) > 10, lambda: camera.send(next(pictures), an_hour_ago))
    assert "max_age" not in node.log


def test_ros_1_names_become_valid():
    assert setup.ros_name("cameras/0/image_raw") == "/cameras/_0/image_raw"


def test_every_pane_has_its_place_in_the_window():
    config = yaml.safe_load((resource("config") / "foveanet.rviz").read_bytes())
    layout = bytes.fromhex(config["Window Geometry"]["QMainWindow State"])
    displays = config["Visualization Manager"]["Displays"]
    panes = [display["Name"].encode("utf-16-be") for display in displays if display["Class"].endswith("/Image")]
    assert len(panes) == 5
    assert all(len(name).to_bytes(4, "big") + name in layout for name in panes)


@pytest.mark.parametrize(("topic", "needed"), [("/tf", True), ("tf", True), ("/tf_static", False)])
def test_rviz_is_reset_at_each_loop_only_for_transforms_that_move(topic, needed, write_bag, frames, folder):
    bag = write_bag({"/front/image_raw": frames}, {topic: make("tf2_msgs/msg/TFMessage", transforms=[])})
    assert setup.rviz_needs_clock(open_recording(bag)) == needed
    assert not setup.rviz_needs_clock(open_recording(folder))
