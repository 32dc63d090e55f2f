"""How the node, RViz and a player are set up for one recording. The replay launch file and the demo share it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from foveanet_ros.batch.cameras import camera_names
from foveanet_ros.batch.job import Request
from foveanet_ros.batch.observer import ObservedFrame, Observer, find_lidar
from foveanet_ros.ground.view import Ground
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.codecs.messages import VIDEO_TYPES
from foveanet_ros.media.recording import ONLY_CAMERA, Recording, StampedFrame
from foveanet_ros.resources import resource
from foveanet_ros.topics import COMPRESSED_IMAGE, COSTMAP, IMAGE

NODE_READS = (IMAGE, COMPRESSED_IMAGE, *VIDEO_TYPES)
PATIENCE = 900.0  # Seconds to wait for one mask: enough for the node to build its engines.
PLAYER_START = 60.0  # Seconds that a player may take to open a large bag.
_ANY_AGE = 24 * 3600.0  # Seconds. The node takes an older stamp for one of another clock.


def ros_name(topic: str) -> str:
    """ROS 1 allowed a relative name, and a part that starts with a digit."""
    return re.sub(r"/(?=\d)", "/_", "/" + topic.strip("/"))


def camera_topics(recording: Recording, topic: str | None = None) -> dict[str, str]:
    """The topic on which each camera is played. `topic` is for a folder's, or for a video's first track."""
    if isinstance(recording, Bag):
        return {camera: ros_name(camera) for camera in recording.cameras}
    topics = {camera: f"/{camera}/image_raw" for camera in recording.cameras}
    return topics | {next(iter(topics)): ros_name(topic)} if topic else topics


def node_cameras(recording: Recording) -> dict[str, str]:
    """Each camera's topic, by the name that `foveanet segment` gives it too."""
    topics = list(camera_topics(recording).values())
    names = camera_names(topics, {})
    return {names[topic]: topic for topic in topics}


def lidar_topic(recording: Recording) -> str:
    """Empty unless there is exactly one."""
    return find_lidar(recording.topics)[0] if isinstance(recording, Bag) else ""


def gives_costmap(recording: Recording) -> bool:
    """Whether its first frame has a calibration and a mount."""
    frames = Observer(recording, Request(also=(COSTMAP.name,)), Ground(classes=())).frames()
    first = next((frame for frame in frames if isinstance(frame, ObservedFrame)), None)
    return first is not None and COSTMAP.applies_to(first.observation)


def node_parameters(recording: Recording, frame_by_frame: bool, use_sim_time: bool = False) -> dict[str, Any]:
    """They also keep the node from taking the player for a faulty camera."""
    cameras = node_cameras(recording)
    parameters: dict[str, Any] = {"cameras": list(cameras), "use_sim_time": use_sim_time, "startup_grace": PLAYER_START}
    parameters |= {f"{name}.topic": topic for name, topic in cameras.items()}
    if lidar := lidar_topic(recording):
        parameters["lidar_topic"] = ros_name(lidar)
    if frame_by_frame:
        parameters["warn_after"] = parameters["ground.timeout"] = PATIENCE
    if isinstance(recording, Bag) and not use_sim_time:
        parameters["max_age"] = _ANY_AGE
    return parameters


def has_screen(environment: Mapping[str, str]) -> bool:
    """Without one, as over SSH, RViz would crash and end the replay."""
    return bool(environment.get("DISPLAY") or environment.get("WAYLAND_DISPLAY"))


def write_rviz_config(recording: Recording, folder: Path) -> Path:
    """The shipped config, turned to the first camera. Without a mount its frame is the fixed one, and needs no TF."""
    name, source = next(iter(node_cameras(recording))), next(iter(recording.cameras))
    config = _shipped("foveanet.rviz")
    manager = config["Visualization Manager"]
    frames = (frame for frame in recording.frames() if isinstance(frame, StampedFrame) and frame.camera == source)
    if gives_costmap(recording):
        pictures = [display for display in manager["Displays"] if display["Class"].endswith("/Image")]
        manager |= _shipped("navigation.rviz")["Visualization Manager"]
        on_ground = [
            display for display in manager["Displays"] if lidar_topic(recording) or display["Name"] != "Points"
        ]
        manager["Displays"] = pictures + on_ground
    elif (first := next(frames, None)) and first.frame_id:
        manager["Global Options"]["Fixed Frame"] = first.frame_id.lstrip("/")
    for display in manager["Displays"]:
        if setting := display.get("Topic"):
            setting["Value"] = setting["Value"].replace(f"/{ONLY_CAMERA}/", f"/{name}/")
    path = folder / "foveanet.rviz"
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    return path


def rviz_needs_clock(recording: Recording) -> bool:
    """On simulated time RViz is reset, and goes blank, at each loop. Only transforms that move need that reset."""
    return isinstance(recording, Bag) and "/tf" in map(ros_name, recording.topics)


def _shipped(name: str) -> Any:
    return yaml.safe_load((resource("config") / name).read_bytes())
