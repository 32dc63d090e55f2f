"""Scores a model on a data set, or its costmap on a recording with a lidar, through the same runtime as the node."""

import argparse
import json
from pathlib import Path

from foveanet_ros.cli import evaluate_ground
from foveanet_ros.cli.numbers import count
from foveanet_ros.cli.options import add_rename, add_settings, read_settings
from foveanet_ros.datasets.objects import SMALL_HEIGHT
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.evaluation import report
from foveanet_ros.evaluation.road import with_obstacle
from foveanet_ros.evaluation.scoring import evaluate
from foveanet_ros.manifest import OBSTACLE
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.storage.own_files import ReportFile

_FIRST_SCORES = r'\{\n  "format_version": 1,\n  "model": .*\n  "worst_frames": .*\}\n\}\n'
_FIRST_PAGE = r'<!doctype html>\n<html lang="en">\n.*\n<h2>The worst frames: .*</html>\n'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        type=Path,
        help="A folder of labelled images, from a labelling tool or a public data set; or a recording with a lidar.",
    )
    add("--split", help="The part of the data set to score. (default: val, or else all of it)")
    add_rename(parser)
    add("--output", type=Path, metavar="DIR", help="Write scores.json and report.html here, replacing earlier ones.")
    add("--ablation", action="store_true", help="Score every row of both papers' tables.")
    add(
        "--depth", type=Path, metavar="DIR", help="NAME.npy or NAME.png for each frame: the ablation's depth-aware CRF."
    )
    add("--limit", type=count, metavar="N", help="Score only N frames, spread over the split, or the first N clouds.")
    add("--worst", type=count, default=12, metavar="N", help="Frames to show in report.html. (default: %(default)s)")
    add(
        "--small-height",
        type=count,
        default=SMALL_HEIGHT,
        metavar="PIXELS",
        help="A road user under this height is small. (default: %(default)s)",
    )
    add("--mask-classes", nargs="+", default=(), metavar="NAME", help="What mask ids mean, in place of classes.txt.")
    add("--box-classes", nargs="+", default=(), metavar="NAME", help="What box ids mean, in place of box_classes.txt.")
    add_settings(parser)
    evaluate_ground.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if evaluate_ground.takes(arguments.data):
        return evaluate_ground.run(arguments)
    if arguments.depth and not arguments.ablation:
        raise FoveaNetError("Only the ablation uses depth maps. Add --ablation, or leave out --depth.")
    if arguments.output:
        scores_file = ReportFile(arguments.output / "scores.json", _FIRST_SCORES)
        page_file = ReportFile(arguments.output / "report.html", _FIRST_PAGE)
    with Segmenter(read_settings(arguments)) as segmenter:
        classes = segmenter.manifest.classes
        data = DataSet(
            arguments.data.resolve(),
            arguments.split,
            with_obstacle(classes) if OBSTACLE.name in arguments.mask_classes else classes,
            rename=dict(arguments.rename),
            mask_classes=arguments.mask_classes,
            box_classes=arguments.box_classes,
        )
        scores, failures = evaluate(
            segmenter,
            data,
            ablation=arguments.ablation,
            depth_folder=arguments.depth,
            limit=arguments.limit,
            small_height=arguments.small_height,
            worst=arguments.worst,
        )
    print(report.heading(scores), *(table.markdown() for table in report.tables(scores)), sep="\n\n")
    if arguments.output:
        scores_file.write(json.dumps(scores, indent=2) + "\n")
        page_file.write(report.page(scores, failures, classes))
        print(f"\nWrote scores.json and report.html to {arguments.output}")
    return 0
