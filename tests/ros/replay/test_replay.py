import pytest
import yaml

from foveanet_ros.media.inputs import open_recording
from foveanet_ros.replay import setup
from foveanet_ros.resources import resource
from foveanet_ros.topics import IMAGE, TOPICS


def everything_is_installed(_package):
    return True


def shown_topics(path):
    manager = yaml.safe_load(path.read_bytes())["Visualization Manager"]
    topics = {display["Name"]: display["Topic"]["Value"] for display in manager["Displays"] if "Topic" in display}
    return manager["Global Options"]["Fixed Frame"], topics


@pytest.fixture(autouse=True)
def jazzy(monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")


def test_rviz_shows_only_pictures_that_the_node_publishes():
    _, topics = shown_topics(resource("config") / "foveanet.rviz")
    assert topics.pop("Camera") == setup.DEFAULT_TOPIC
    assert topics.pop("Fovea") == "/foveanet/camera/fovea_marker"
    assert [TOPICS[topic.removeprefix("/foveanet/camera/")].type for topic in topics.values()] == [IMAGE] * 4


def test_the_node_and_rviz_are_turned_to_a_bags_own_topics_and_frame(write_bag, frames, tmp_path):
    bag = open_recording(write_bag({"/front/image_raw": frames, "/rear/image_rect": frames}))
    assert setup.node_parameters(bag, frame_by_frame=False) == {
        "cameras": ["front", "rear"],
        "front.topic": "/front/image_raw",
        "rear.topic": "/rear/image_rect",
    }
    fixed_frame, topics = shown_topics(setup.write_rviz_config(bag, tmp_path))
    assert (fixed_frame, topics["Camera"], topics["Raw"]) == ("optical", "/front/image_raw", "/foveanet/front/color")


def test_ros_1_names_become_valid():
    assert setup.ros_name("cameras/0/image_raw") == "/cameras/_0/image_raw"


def test_rosbag2_plays_a_whole_bag_without_its_recorded_results(write_bag, frames):
    bag = write_bag({"/front/image_raw": frames, "/foveanet/front/overlay": frames})
    for path in (bag, next(bag.glob("*.mcap"))):
        command = setup.rosbag2_command(open_recording(path), everything_is_installed)
        assert command[:6] == ["ros2", "bag", "play", str(path), "--storage", "mcap"]
        assert set(command[command.index("--topics") + 1 :]) == {"/front/image_raw", "/brake"}


def test_our_player_takes_what_rosbag2_cannot(write_bag, frames, folder, monkeypatch):
    bag = write_bag({"/front/image_raw": frames})
    (file,), metadata = bag.glob("*.mcap"), bag / "metadata.yaml"

    def command(path, is_installed=everything_is_installed):
        return setup.rosbag2_command(open_recording(path), is_installed)

    assert command(folder) is None
    assert command(bag, lambda package: package != "rosbag2_storage_mcap") is None
    metadata.write_text(metadata.read_text().replace("version: 8", "version: 9"))
    assert command(bag)
    with monkeypatch.context() as patch:
        patch.setenv("ROS_DISTRO", "humble")
        assert command(bag) is None
    metadata.unlink()
    assert command(bag) is None
    file.write_bytes(file.read_bytes()[:-20])
    assert command(file) is None
