"""Decides whether `ros2 bag play` can play a recording. Where it cannot, it often shows nothing and says nothing."""

import os
from collections.abc import Callable
from typing import Any

import yaml

from foveanet_ros.media.bags.message import Message
from foveanet_ros.media.bags.parts import bag_files
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.recording import Recording
from foveanet_ros.replay.setup import NODE_READS, ros_name

_STORAGE_PLUGINS = {".mcap": "rosbag2_storage_mcap", ".db3": "rosbag2_storage_default_plugins"}
_HUMBLES_NEWEST_VERSION = 8


def rosbag2_command(recording: Recording, is_installed: Callable[[str], bool]) -> list[str] | None:
    """None unless `ros2 bag play` can play all of it, with the ROS packages at hand, and writes nothing beside it."""
    if not (isinstance(recording, Bag) and is_installed("ros2bag") and _can_play(recording, is_installed)):
        return None
    # Recorded outputs would mix with the node's, and a recorded clock would fight the player's.
    topics = [topic for topic in recording.topics if topic != "/clock" and not topic.startswith("/foveanet/")]
    return ["ros2", "bag", "play", str(recording.path.absolute()), "--disable-keyboard-controls", "--topics", *topics]


def _can_play(bag: Bag, is_installed: Callable[[str], bool]) -> bool:
    files, metadata = bag_files(bag.path), _metadata(bag)
    plugins = {_STORAGE_PLUGINS.get(file.suffix) for file in files}
    if not all(plugin and is_installed(plugin) for plugin in plugins):
        return False
    if bag.path.is_dir() and len(metadata.get("relative_file_paths", ())) != len(files):
        return False
    if os.environ.get("ROS_DISTRO") == "humble" and not 0 < metadata.get("version", 0) <= _HUMBLES_NEWEST_VERSION:
        return False
    if not all(_reaches_node(bag, camera, is_installed) for camera in bag.cameras) or next(bag.messages(()), None):
        return False
    first = next(bag.messages(bag.cameras), None)
    if not isinstance(first, Message) or first.encoding != "cdr":
        return False
    if metadata.get("compression_format"):
        return is_installed("rosbag2_compression_zstd")
    return first.data.startswith(b"\0")  # As CDR does. Only the metadata would tell rosbag2 to decompress a message.


def _reaches_node(bag: Bag, camera: str, is_installed: Callable[[str], bool]) -> bool:
    type_name = bag.topics[camera]
    return ros_name(camera) == camera and type_name in NODE_READS and is_installed(type_name.partition("/")[0])


def _metadata(bag: Bag) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return dict(yaml.safe_load((bag.path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"])
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return {}
