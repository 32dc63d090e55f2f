"""Runs the node over ROS 2 on a recording, writes its overlay and costmap as a video, and says how fast it was."""

import argparse
import itertools
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from sensor_msgs.msg import Image
from tqdm import tqdm

from foveanet_ros.cli.options import add_settings, read_settings
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.ground.costmap import Costmap
from foveanet_ros.ground.picture import beside
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.media.encodings import decode_image
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import Recording
from foveanet_ros.media.video_writer import VideoWriter
from foveanet_ros.observation import SECOND, stamp_of
from foveanet_ros.replay import setup
from foveanet_ros.replay.lockstep import Lockstep, spin_until
from foveanet_ros.replay.player import Player, running_node
from foveanet_ros.ros.dds import loopback_environment
from foveanet_ros.sample.bag import write_bag

COSTMAP_DELAY = 0.5  # Seconds. The node sends it before the overlay, but none until it has the calibration.


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("input", nargs="?", type=Path, help="a bag, video or folder (default: the sample drive)")
    parser.add_argument("--topic", action="append", default=[], help="the camera of a bag (default: its first)")
    parser.add_argument("--output", type=Path, default=Path(), help="a folder for the video (default: build/demo)")
    parser.add_argument("--no-rviz", action="store_true", help="do not open RViz")
    add_settings(parser)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("foveanet_ros").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the node ends with us.
    environment = loopback_environment()
    os.environ.clear()
    os.environ.update(environment)
    try:
        with ExitStack() as stack:
            return _run(arguments, stack)
    except (FoveaNetError, OSError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _run(arguments: argparse.Namespace, stack: ExitStack) -> int:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="foveanet-demo-")))
    recording = _one_camera(arguments.input, arguments.topic) if arguments.input else _sample_drive(scratch / "drive")
    video = _unused_video(arguments.output)
    parameters = read_settings(arguments).model_dump(mode="json", exclude_none=True)
    parameters |= setup.node_parameters(recording, frame_by_frame=True)
    file = scratch / "parameters.yaml"
    file.write_text(yaml.safe_dump({"foveanet": {"ros__parameters": parameters}}), encoding="utf-8")
    foveanet = _start(stack, "foveanet_node", "--ros-args", "--params-file", file)
    rviz = None
    if not arguments.no_rviz and shutil.which("rviz2") and setup.has_screen(os.environ):
        rviz = _start(stack, "rviz2", "--display-config", setup.write_rviz_config(recording, scratch))

    def check_node() -> None:
        if foveanet.poll() is not None:
            raise FoveaNetError("The node has stopped. Its own message is above.")

    node = stack.enter_context(running_node("foveanet_demo"))
    node.create_timer(0.5, check_node)
    player = Player(node, recording, frame_by_frame=True)
    _record(node, player, recording, video)
    if rviz and rviz.poll() is None:
        print("Playing on until you close RViz.")
        while all(rviz.poll() is None for _ in player.play()):
            check_node()
    return 1 if player.unreadable else 0


def _record(node: Node, player: Player, recording: Recording, video: Path) -> None:
    """Frame by frame, so that the video is whole on any computer. Ctrl-C keeps what there is of it."""
    (camera,), (total,) = setup.node_cameras(recording), recording.cameras.values()
    overlays: list[Image] = []
    node.create_subscription(Image, f"/foveanet/{camera}/overlay", overlays.append, 10)
    grids: list[OccupancyGrid] = []
    if shows_costmap := setup.gives_costmap(recording):
        node.create_subscription(OccupancyGrid, "/foveanet/costmap", grids.append, 10)
    lockstep = Lockstep(node, player.cameras, setup.PATIENCE)
    timings = []
    with VideoWriter(video) as writer, suppress(KeyboardInterrupt):
        for cue in tqdm(player.play(lockstep=lockstep), total=total, unit="frame", disable=None, leave=False):
            spin_until(node, lambda: overlays, "the overlay", setup.PATIENCE)
            picture = decode_image(overlays.pop(0)).rgb()
            writer.write(beside(picture, _take_costmap(node, grids, cue.stamp)) if shows_costmap else picture, cue.time)
            timings.append((lockstep.latency, lockstep.info.seconds))
            info = lockstep.info
    if not timings:
        raise KeyboardInterrupt
    latency, segmenting = np.array(timings[1:] or timings).T * 1e3  # The first frame also waits for the engines.
    print(f"Segmented {len(timings)} frames in mode {info.mode}, on backend {info.backend}.")
    print(f"Frame rate: {1e3 / latency.mean():.1f} fps, with one frame in flight")
    print(
        f"Latency from publishing a frame to its last mask: median {np.median(latency):.1f} ms "
        f"({np.median(segmenting):.1f} ms of it segmenting), 95th percentile {np.percentile(latency, 95):.1f} ms"
    )
    print(f"Overlay video: {video}")


def _take_costmap(node: Node, grids: list[OccupancyGrid], stamp: Any) -> Costmap:
    give_up = time.monotonic() + COSTMAP_DELAY

    def has_come() -> bool:
        return bool(grids) and stamp_of(grids[-1].header) == stamp.sec * SECOND + stamp.nanosec

    spin_until(node, lambda: has_come() or time.monotonic() > give_up, "the costmap")
    costmap = Costmap.from_message(grids[-1]) if has_come() else Costmap.unknown(GroundSettings())
    grids.clear()
    return costmap


def _one_camera(path: Path, topics: list[str]) -> Recording:
    recording = open_recording(path, topics)
    first, *others = recording.cameras
    if others:
        print(f"Showing {first}. With --topic, choose another: {', '.join(others)}")
    return open_recording(path, [first]) if others else recording


def _sample_drive(folder: Path) -> Recording:
    print("Rendering the sample drive.")
    return open_recording(write_bag(folder))


def _unused_video(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    names = itertools.chain(["overlay.mp4"], (f"overlay-{number}.mp4" for number in itertools.count(2)))
    return next(folder.absolute() / name for name in names if not (folder / name).exists())


def _start(stack: ExitStack, *command: str | Path) -> "subprocess.Popen[bytes]":
    """It ends with `stack`. A signal waits until that is arranged, or it would leave the process behind."""
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        process = subprocess.Popen(command)
        stack.callback(process.wait)
        stack.callback(process.terminate)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        raise KeyboardInterrupt
    return process


if __name__ == "__main__":
    sys.exit(main())
