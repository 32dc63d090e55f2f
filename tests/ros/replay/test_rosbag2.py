import shutil

import pytest

from foveanet_ros.media.inputs import open_recording
from foveanet_ros.replay.rosbag2 import rosbag2_command
from tests.media import recordings
from tests.media.packets import packets_of


@pytest.fixture(autouse=True)
def jazzy(monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")


def command(path, missing=None):
    return rosbag2_command(open_recording(path), lambda package: package != missing)


def test_rosbag2_plays_a_whole_bag_without_its_recorded_results(write_bag, frames):
    bag = write_bag({"/front/image_raw": frames, "/foveanet/front/overlay": frames})
    for path in (bag, next(bag.glob("*.mcap"))):
        *options, first, second = command(path)
        assert options == ["ros2", "bag", "play", str(path), "--disable-keyboard-controls", "--topics"]
        assert {first, second} == {"/front/image_raw", "/brake"}


def test_our_player_takes_what_rosbag2_cannot(write_bag, frames, folder, monkeypatch):
    bag = write_bag({"/front/image_raw": frames})
    (file,), metadata = bag.glob("*.mcap"), bag / "metadata.yaml"

    assert command(folder) is None
    assert command(bag, missing="rosbag2_storage_mcap") is None
    metadata.write_text(metadata.read_text().replace("version: 8", "version: 9"))
    assert command(bag)
    with monkeypatch.context() as patch:
        patch.setenv("ROS_DISTRO", "humble")
        assert command(bag) is None
    metadata.write_text("{")
    assert command(bag) is None
    metadata.unlink()
    assert command(bag) is None
    file.write_bytes(file.read_bytes()[:-20])
    assert command(file) is None


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_rosbag2_gets_compressed_messages_only_with_their_metadata_and_its_plugin(storage, tmp_path):
    bag = recordings.write_bag(tmp_path / "bag", recordings.noise_entries(2), f"{storage}-message")
    assert command(bag)
    assert command(bag, missing="rosbag2_compression_zstd") is None
    assert command(recordings.storage_file(bag)) is None


def test_rosbag2_does_not_get_a_file_that_it_would_unpack_beside_the_bag(tmp_path):
    assert command(recordings.write_bag(tmp_path / "bag", recordings.noise_entries(2), "mcap-file")) is None


def test_rosbag2_does_not_get_a_camera_whose_name_only_ros_1_allows(write_bag, frames):
    assert command(write_bag({"/cameras/0/image_raw": frames})) is None


@pytest.mark.parametrize(
    ("carrier", "missing", "is_played"),
    [
        ("CompressedImage", None, True),
        ("FFMPEGPacket", None, True),
        ("FFMPEGPacket", "ffmpeg_image_transport_msgs", False),
        ("ros1", None, False),
        ("protobuf", None, False),
    ],
)
def test_rosbag2_gets_only_ros_2_messages_of_a_type_that_is_installed(carrier, missing, is_played, tmp_path):
    bag = recordings.write_mcap(tmp_path / "a.mcap", recordings.carry(carrier, packets_of("h264"), "h264"))
    assert bool(command(bag, missing)) == is_played


def test_rosbag2_does_not_get_a_bag_with_a_part_that_it_would_miss(tmp_path):
    bag = recordings.write_split_bag(tmp_path / "bag", [recordings.noise_entries(1)] * 2)
    assert command(bag)
    shutil.copy(bag / "bag_1.mcap", bag / "bag_2.mcap")
    assert command(bag) is None
