"""Labels unlabelled drives with a large teacher, as a data set for the small networks to learn from."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from foveanet_ros.cli.options import needs_extra
from foveanet_ros.cli.train import add_data, open_recipe
from foveanet_ros.datasets.classes import DataError
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.own_files import OwnFiles, is_empty

if TYPE_CHECKING:
    from foveanet_ros.training.labelling import Unlabelled

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "A bag, a video, a folder of images, or a plain data set, whose train split is labelled."
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=text)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="A new folder for the data set.")
    parser.add_argument("--teacher", type=Path, required=True, metavar="RUN", help="The run that holds the teacher.")
    parser.add_argument("--recipe", help="First train the teacher into RUN, by this recipe's teacher stages.")
    add_data(parser)
    parser.add_argument("--topic", action="append", default=[], help="Of a bag; repeatable. (default: every camera)")
    text = "Time from one labelled frame of a bag or video to the next. (default: 1)"
    parser.add_argument("--every", type=float, default=1.0, metavar="SECONDS", help=text)


def run(arguments: argparse.Namespace) -> int:
    if not is_empty(arguments.output):
        raise DataError(f"{arguments.output} is not empty. Choose another --output.")
    if not arguments.every >= 0:
        raise DataError(f"--every must be 0 or more seconds, not {arguments.every}.")
    with needs_extra("train"):
        from foveanet_ros.training.labelling import label
        from foveanet_ros.training.run import train
        from foveanet_ros.training.teacher import Teacher
        from foveanet_ros.training.workers import join

    if arguments.recipe:
        recipe, root = open_recipe(arguments.recipe, arguments.data)
        if not (stages := [name for name, plan in recipe.stages.items() if plan.part == "teacher"]):
            raise DataError(f"{arguments.recipe} has no teacher stage. Add one, as the recipe `teacher` does.")
        drives = _open_inputs(arguments, recipe.classes)  # Before training, so that a wrong path costs nothing.
        train(recipe, root, arguments.teacher, stages)
        teacher = Teacher.load(arguments.teacher)
    else:
        teacher = Teacher.load(arguments.teacher)
        drives = _open_inputs(arguments, teacher.description.manifest.classes)
    OwnFiles(arguments.output, "label").check(["classes.txt", "train"])  # Training may have taken hours.
    without_frames = list(arguments.inputs)

    def frames() -> Iterator["Unlabelled"]:
        for number, (path, drive) in enumerate(zip(arguments.inputs, drives, strict=True), 1):
            for position, frame in enumerate(drive):
                if position == 0:
                    without_frames.remove(path)
                name = f"{number}_{path.resolve().stem}/{frame.sample.name}"
                yield replace(frame, sample=replace(frame.sample, name=name))

    with join() as worker:
        count = label(teacher, frames(), arguments.output, worker)
    if without_frames:
        raise DataError(f"No frame could be read from {', '.join(map(str, without_frames))}. Labelled: {count}.")
    logger.info("Labelled %d frames. In a recipe: {path: %s, val: null}", count, arguments.output)
    return 0


def _open_inputs(arguments: argparse.Namespace, classes: Sequence[SemanticClass]) -> list[Iterator["Unlabelled"]]:
    from foveanet_ros.training.labelling import frames_of

    drives = []
    for path in arguments.inputs:
        if (path / "train" / "images").is_dir():
            drives.append(frames_of(DataSet(path, "train", classes)))
        else:
            from foveanet_ros.training.drives import open_drive  # Only recordings need the video and bag readers.

            drives.append(open_drive(path, arguments.topic, arguments.every))
    return drives
