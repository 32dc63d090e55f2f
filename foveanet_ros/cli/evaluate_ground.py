"""What `foveanet evaluate` does with a recording that has a lidar."""

import argparse
import json
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from foveanet_ros.batch.job import Request
from foveanet_ros.batch.observer import Observer
from foveanet_ros.cli.ground_options import add_ground_options, read_ground, read_mount
from foveanet_ros.cli.numbers import positive
from foveanet_ros.cli.options import read_settings
from foveanet_ros.datasets import kitti_drive
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.evaluation import free_space
from foveanet_ros.ground.view import Ground
from foveanet_ros.media.inputs import kind_of, open_recording
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.storage.own_files import ReportFile
from foveanet_ros.topics import SHARED_TOPICS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a recording with a lidar, against which the costmap is scored")
    group.add_argument("--topic", action="append", default=[], help="Only this camera of a bag. May be repeated.")
    group.add_argument(
        "--area",
        nargs=4,
        type=float,
        default=(),
        metavar=("NEAR", "FAR", "SIDE", "ANGLE"),
        help="The cells to score: metres ahead and to each side, and degrees from ahead. (default: 7 20 6 31)",
    )
    group.add_argument(
        "--lidar-height",
        type=positive,
        default=kitti_drive.LIDAR_HEIGHT,
        metavar="METRES",
        help="For a KITTI drive, which has no TF. (default: %(default)s)",
    )
    add_ground_options(parser)


def takes(path: Path) -> bool:
    return kind_of(path) == "bag" or kitti_drive.is_kitti_drive(path)


def run(arguments: argparse.Namespace) -> int:
    if arguments.ablation:
        raise FoveaNetError("The ablation needs a data set with labels. Leave out --ablation.")
    report = ReportFile(arguments.output / "free_space.json") if arguments.output else None
    settings = read_settings(arguments)
    with Segmenter(settings) as segmenter:
        ground = Ground(segmenter.manifest.classes, read_ground(arguments))
        if kitti_drive.is_kitti_drive(arguments.data):
            frames = kitti_drive.read_drive(arguments.data.resolve(), arguments.lidar_height)
            pairs = free_space.pairs_of_frames(frames, segmenter, ground)
        else:
            request = Request(also=tuple(SHARED_TOPICS), mount=read_mount(arguments), lidar=arguments.lidar)
            observer = Observer(open_recording(arguments.data, arguments.topic), request, ground)
            if observer.lidar_problem:
                raise FoveaNetError(f"A bag is scored against its lidar. {observer.lidar_problem}")
            pairs = free_space.pairs_of_recording(observer, segmenter, ground)
        progress = tqdm(islice(pairs, arguments.limit), unit="cloud", disable=None, leave=False)
        scores = free_space.score(progress, free_space.ScoredArea(*arguments.area))
        scores |= {"model": segmenter.manifest.name, "mode": settings.mode, "ground": ground.settings.model_dump()}
    print(free_space.table(scores).markdown())
    if report:
        report.write(json.dumps(scores, indent=2) + "\n")
        print(f"\nWrote free_space.json to {arguments.output}")
    return 0
