"""A training run: a model folder that also records its recipe and how far it has come."""

import errno
import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field, ValidationError

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.errors import FoveaNetError, describe
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.model_files import model_files
from foveanet_ros.own_files import STATE, is_empty
from foveanet_ros.records import Strict
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.loop import Loop
from foveanet_ros.training.recipe import Recipe, StageSettings
from foveanet_ros.training.stage import Figures, TrainingStage
from foveanet_ros.training.start import starting_network
from foveanet_ros.training.workers import Worker, join

logger = logging.getLogger(__name__)

RECORD = "run.json"
STAGES = {
    "teacher": "teacher.TeacherStage",
    "enet": "parsing.ENetStage",
    "fcn": "parsing.FCNStage",
    "pen": "perspective.PENStage",
    "detector": "detection.DetectorStage",
    "refiners": "refiners.RefinersStage",
    "fcn_head": "heads.FCNHeadStage",
    "enet_head": "heads.ENetHeadStage",
    "context_head": "heads.ContextHeadStage",
}


class StageRecord(Strict):
    steps: int
    seconds: float
    losses: list[float]
    before: dict[str, float]
    after: dict[str, float]


class Record(Strict):
    format_version: Literal[1] = 1
    recipe: Recipe
    finished: dict[str, StageRecord] = Field(default_factory=dict)

    def save(self, folder: Path) -> None:
        model_files(folder).write_text(RECORD, self.model_dump_json(indent=1) + "\n")


def train(recipe: Recipe, root: Path, folder: Path, only: Collection[str] = ()) -> Record:
    """Runs the stages that `folder` has not yet finished. The recipe's data sets are relative to `root`."""
    if unknown := set(only) - recipe.stages.keys():
        raise DataError(f"The recipe has no stage {', '.join(sorted(unknown))}. It has {', '.join(recipe.stages)}.")
    with join(recipe.mixed_precision) as worker, _explaining_a_full_disk(folder):
        record = _open_record(recipe, folder)
        wanted = [name for name in recipe.stages if name in only or not only]
        plans = {name: recipe.stages[name] for name in wanted if name not in record.finished}
        torch.manual_seed(recipe.seed)
        resuming = (folder / "manifest.json").exists()
        network = FoveaNet.load(folder) if resuming else starting_network(recipe)
        splits = _check_data(recipe, plans, root, worker)
        worker.wait()
        if worker.leads:
            model_files(folder).check(f"{plan.part}.safetensors" for plan in plans.values())
            record.save(folder)
            if not resuming:
                with model_files(folder).writing() as draft:
                    network.save(draft)
        for name, plan in plans.items():
            # Each stage starts from the files, so a run that was interrupted ends as one that was not.
            worker.wait()
            network = FoveaNet.load(folder).to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            train, val = ({key: split[key] for key in plan.data if key in split} for split in splits)
            torch.manual_seed(recipe.seed)
            try:
                stage = _stage_type(plan)(network, recipe, plan, train, val, worker, _scratch(folder, name))
                _run_stage(name, stage, record, folder)
            except torch.cuda.OutOfMemoryError:
                raise FoveaNetError(
                    f"Stage {name} ran out of GPU memory. Lower its `batch` or `crop`, or `cache_gigabytes`."
                ) from None
    return record


@contextmanager
def _explaining_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise FoveaNetError(
            f"No room to write in {folder}: {error.strerror}. Free some space, and run the same command to resume."
        ) from None


def _run_stage(name: str, stage: TrainingStage, record: Record, folder: Path) -> None:
    loop = Loop(stage, folder / f"{name}.checkpoint", folder / "curves" / name)
    leads = stage.worker.leads
    if leads:
        model_files(folder).check([loop.checkpoint.name])
    if leads and loop.step:
        logger.info("%s: resuming from step %d", name, loop.step)
    elif leads:
        loop.before = _report(f"{name} before", loop.validate())
    loop.run()
    if leads:
        loop.save()
        loop.blend_with_start()
        with model_files(folder).writing() as draft:
            stage.save(draft)
        after = _report(f"{name} after {loop.step} steps", loop.validate())
        record.finished[name] = StageRecord(
            steps=loop.step, seconds=loop.seconds, losses=loop.losses, before=loop.before, after=after
        )
        record.save(folder)
        model_files(folder).remove([loop.checkpoint.name])
        shutil.rmtree(stage.scratch, ignore_errors=True)


def _report(title: str, figures: Figures) -> Figures:
    """Figures with a slash in their name are detail, for the record and the curves."""
    if headlines := [f"{name} {value:.2f}" for name, value in figures.items() if "/" not in name]:
        logger.info("%s: %s", title, ", ".join(headlines))
    return {name: value for name, value in figures.items() if value == value}  # JSON has no NaN.


def _stage_type(plan: StageSettings) -> type[TrainingStage]:
    module, name = STAGES[plan.part].split(".")
    return getattr(import_module(f"foveanet_ros.training.{module}"), name)


def _open_record(recipe: Recipe, folder: Path) -> Record:
    if not (folder / RECORD).exists():
        if not is_empty(folder):
            raise DataError(f"{folder} is neither empty nor a training run. Choose another --output.")
        return Record(recipe=recipe)
    try:
        record = Record.model_validate_json((folder / RECORD).read_bytes())
    except ValidationError as error:
        raise DataError(f"{folder / RECORD} is damaged, or from a newer release. {describe(error)}") from None
    # What has not begun may change, and so may what only suits the machine.
    begun = [name for name in record.recipe.stages if name in record.finished or _is_paused(folder, name)]
    fixed = ["seed", "start_from"] + ["teacher"] * any(record.recipe.stages[name].part == "teacher" for name in begun)
    changed = [key for key in fixed if getattr(recipe, key) != getattr(record.recipe, key)]
    changed += [f"stage {name}" for name in begun if recipe.stages.get(name) != record.recipe.stages[name]]
    if recipe.manifest() != record.recipe.manifest():
        changed.append("the model")
    if changed:
        raise DataError(
            f"{folder} was begun with another recipe ({', '.join(changed)} changed). Choose another --output; "
            f"to build on this run, add --start-from {folder}."
        )
    return Record(recipe=recipe, finished=record.finished)


def _is_paused(folder: Path, name: str) -> bool:
    return (folder / f"{name}.checkpoint").exists() or _scratch(folder, name).exists()


def _scratch(folder: Path, name: str) -> Path:
    return folder / STATE / f"{name}.cache"


def _check_data(
    recipe: Recipe, plans: dict[str, StageSettings], root: Path, worker: Worker
) -> tuple[dict[str, Frames], dict[str, Frames]]:
    """The train and val splits of every data set that the plans use."""
    used = {name: source for name, source in recipe.data.items() if any(name in plan.data for plan in plans.values())}
    datasets = {
        (name, role): source.open(root, split, recipe.classes)
        for role in ("train", "val")
        for name, source in used.items()
        if (split := getattr(source, role))
    }
    for stage, plan in plans.items():
        for dataset in (datasets[name, "train"] for name in plan.data if (name, "train") in datasets):
            if not (dataset.has_labels or (dataset.has_boxes and plan.part in ("pen", "detector"))):
                raise DataError(f"Stage {stage} needs labels, and {dataset.name} has none. See `foveanet label`.")
        painted = any(datasets[name, "train"].has_markings for name in plan.data if (name, "train") in datasets)
        if plan.part in ("fcn_head", "enet_head") and "markings" in recipe.heads and not painted:
            raise DataError(f"Stage {stage} needs a data set with markings. Add one, or take `markings` from `heads`.")
        val = [datasets[name, "val"] for name in plan.data if (name, "val") in datasets]
        if plan.baseline and not any(dataset.has_labels for dataset in val):
            raise DataError(f"Stage {stage} tunes on val, and none of its data sets has a val split with labels.")
    splits: dict[str, dict[str, Frames]] = {"train": {}, "val": {}}
    budget = recipe.cache_gigabytes * 1e9
    for (name, role), dataset in datasets.items():
        splits[role][name] = frames = Frames(dataset, worker, budget)
        budget -= frames.cached_bytes
    return splits["train"], splits["val"]
