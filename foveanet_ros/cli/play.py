"""Publishes a bag, a video or a folder of images as camera topics. A bag's camera_info and TF go along."""

import argparse
from pathlib import Path

from foveanet_ros.cli.numbers import positive
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.media.images import DEFAULT_FRAME_RATE
from foveanet_ros.media.inputs import kind_of, open_recording
from foveanet_ros.replay.setup import PATIENCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="A bag, a video or a folder of images.")
    parser.add_argument(
        "--topic",
        action="append",
        default=[],
        help="A bag's camera, or a video's track such as camera2, to play (default: all). "
        "Any other name is where a video or a folder is published (default: /camera/image_raw).",
    )
    parser.add_argument("--rate", type=positive, default=1.0, help="2 plays twice as fast.")
    parser.add_argument(
        "--frame-rate", type=positive, default=DEFAULT_FRAME_RATE, help="Of a folder of images. (default: %(default)g)"
    )
    parser.add_argument("--loop", action="store_true", help="Start again at the end.")
    parser.add_argument("--clock", action="store_true", help="Publish the recording's time, for use_sim_time.")
    parser.add_argument("--wait", action="store_true", help="Start only when something subscribes.")
    parser.add_argument(
        "--frame-by-frame", action="store_true", help="Wait for each frame's mask instead of keeping the rate."
    )
    parser.add_argument(
        "--timeout", type=positive, default=PATIENCE, help="Seconds to wait for one mask. (default: %(default)g)"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        return _play(arguments)
    except KeyboardInterrupt:  # How a loop ends, and how a launch stops us. It takes any other status for a crash.
        return 0


def _play(arguments: argparse.Namespace) -> int:
    recording = open_recording(arguments.input, arguments.topic, arguments.frame_rate)
    destinations = [topic for topic in arguments.topic if topic not in recording.cameras]
    if len(destinations) > 1 and kind_of(arguments.input) != "bag":
        raise FoveaNetError(f"{arguments.input} is no bag, so give --topic only one topic to publish on.")
    try:
        from foveanet_ros.replay.lockstep import Lockstep
        from foveanet_ros.replay.player import Player, running_node
    except ModuleNotFoundError as error:
        raise FoveaNetError(
            f"Playing needs ROS 2, but {error.name} is missing. Source it, or use scripts/env."
        ) from None

    with running_node("foveanet_player") as node:
        player = Player(node, recording, next(iter(destinations), None), arguments.clock, arguments.frame_by_frame)
        lockstep = Lockstep(node, player.cameras, arguments.timeout) if arguments.frame_by_frame else None
        if arguments.wait:
            player.wait_for_subscriber()
        frames = sum(1 for _ in player.play(arguments.rate, lockstep))
        while arguments.loop:
            frames += sum(1 for _ in player.play(arguments.rate, lockstep))
        player.flush()
    print(f"Played {frames} frames.")
    return 1 if player.unreadable else 0
