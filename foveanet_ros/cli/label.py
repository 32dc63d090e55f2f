"""Picks the frames that are most worth labelling, with the model's masks to correct in Labelme or CVAT.

With --teacher, a large network labels whole drives instead, as a data set for the small networks to learn from.
"""

import argparse
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from foveanet_ros.batch.cameras import check_ego_masks_are_used
from foveanet_ros.batch.picking import pick_frames
from foveanet_ros.cli.ego_mask_option import add_ego_masks, read_ego_masks
from foveanet_ros.cli.numbers import count
from foveanet_ros.cli.options import add_settings, needs_extra, read_settings
from foveanet_ros.cli.train import add_data, open_recipe
from foveanet_ros.datasets.classes import DataError
from foveanet_ros.datasets.drawn.writers import WRITERS
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.storage.own_files import OwnFiles, is_empty

if TYPE_CHECKING:
    from foveanet_ros.training.labelling import Unlabelled

logger = logging.getLogger(__name__)

FRAMES = 20
_WITH_TEACHER = "recipe", "every", "data"
_WITHOUT_TEACHER = "frames", "format", "ego-mask", "model", "mode", "backend", "precision"
_NEXT_STEP = {
    "labelme": "Correct them with `labelme {0}/images --labels {0}/labels.txt`, then run `foveanet adapt {0}`.",
    "cvat": "Make a CVAT task of {0}/images, with labels.json as its raw labels, and upload annotations.xml as "
    "CVAT 1.1. Correct them, export the task with its images, and give that to `foveanet adapt`.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "A bag, a video, a folder of images, or a plain data set, whose train split is taken."
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=text)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="A new folder for the data set.")
    parser.add_argument("--topic", action="append", default=[], help="Of a bag; repeatable. (default: every camera)")

    by_hand = parser.add_argument_group("for correcting in a labelling tool")
    by_hand.add_argument("--frames", type=count, metavar="N", help=f"How many to pick. (default: {FRAMES})")
    by_hand.add_argument("--format", choices=WRITERS, help="The tool that opens them. (default: labelme)")
    add_ego_masks(by_hand)
    add_settings(parser, "model", "mode", "backend", "precision")

    taught = parser.add_argument_group("with a teacher")
    taught.add_argument("--teacher", type=Path, metavar="RUN", help="The run that holds the teacher.")
    taught.add_argument("--recipe", help="First train the teacher into RUN, by this recipe's teacher stages.")
    text = "Time from one labelled frame of a bag or video to the next. (default: 1)"
    taught.add_argument("--every", type=float, metavar="SECONDS", help=text)
    add_data(parser)


def run(arguments: argparse.Namespace) -> int:
    if not is_empty(arguments.output):
        raise DataError(f"{arguments.output} is not empty. Choose another --output.")
    for option in _WITHOUT_TEACHER if arguments.teacher else _WITH_TEACHER:
        if getattr(arguments, option.replace("-", "_")) not in (None, []):
            raise DataError(f"--{option} {'does not go with' if arguments.teacher else 'needs'} --teacher.")
    return _teach(arguments) if arguments.teacher else _pick(arguments)


def _pick(arguments: argparse.Namespace) -> int:
    paths = [path / "train" / "images" if _is_data_set(path) else path for path in arguments.inputs]
    recordings = [open_recording(path, arguments.topic) for path in paths]
    ego_masks, tool = read_ego_masks(arguments), arguments.format or "labelme"
    check_ego_masks_are_used(ego_masks, paths, dict.fromkeys(arguments.topic, ""))
    with Segmenter(read_settings(arguments)) as segmenter, OwnFiles(arguments.output, "label").writing() as draft:
        picked = pick_frames(segmenter, recordings, ego_masks, arguments.frames or FRAMES, draft / "images")
        WRITERS[tool](draft, picked, segmenter.manifest.classes)
    logger.info("Picked %d frames. %s", len(picked), _NEXT_STEP[tool].format(arguments.output))
    return 0


def _is_data_set(path: Path) -> bool:
    return (path / "train" / "images").is_dir()


def _teach(arguments: argparse.Namespace) -> int:
    arguments.every = 1.0 if arguments.every is None else arguments.every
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
        labelled = label(teacher, frames(), arguments.output, worker)
    if without_frames:
        raise DataError(f"No frame could be read from {', '.join(map(str, without_frames))}. Labelled: {labelled}.")
    logger.info("Labelled %d frames. In a recipe: {path: %s, val: null}", labelled, arguments.output)
    return 0


def _open_inputs(arguments: argparse.Namespace, classes: Sequence[SemanticClass]) -> list[Iterator["Unlabelled"]]:
    from foveanet_ros.training.labelling import frames_of

    drives = []
    for path in arguments.inputs:
        if _is_data_set(path):
            drives.append(frames_of(DataSet(path, "train", classes)))
        else:
            from foveanet_ros.training.drives import open_drive  # Only recordings need the video and bag readers.

            drives.append(open_drive(path, arguments.topic, arguments.every))
    return drives
