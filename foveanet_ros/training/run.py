"""A training run: a model folder that also records its recipe and how far it has come."""

import errno
import logging
import shutil
import statistics
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from foveanet_ros.datasets.classes import CLASS_LISTS, VOID, DataError
from foveanet_ros.datasets.layouts import some
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.storage.model_files import model_files
from foveanet_ros.storage.own_files import STATE, is_empty
from foveanet_ros.training.first_release import load_network
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.loop import Loop
from foveanet_ros.training.recipe import Recipe, StageSettings
from foveanet_ros.training.record import Record, StageRecord
from foveanet_ros.training.stage import Figures, TrainingStage
from foveanet_ros.training.start import starting_network
from foveanet_ros.training.workers import Worker, join

logger = logging.getLogger(__name__)

_CLASSIFYING_PARTS = "teacher", "enet", "fcn", "context_head"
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
        network = load_network(folder) if resuming else starting_network(recipe)
        splits = _check_data(recipe, plans, root, worker)
        for name, plan in plans.items():
            if plan.part in _CLASSIFYING_PARTS and not _is_paused(folder, name):
                _check_classes(name, recipe, [frames for key, frames in splits[0].items() if key in plan.data])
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
            network = load_network(folder).to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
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
        after = _report(f"{name} after {loop.step} steps", loop.validate())
        # A teacher has no weights from before.
        discarded = stage.plan.part in stage.network.parts and _is_worse(after, loop.before)
        if discarded:
            logger.warning("%s ended worse than it began, so %s keeps its weights from before.", name, stage.plan.part)
        else:
            _save_stage(stage, folder)
        record.finished[name] = StageRecord(
            steps=loop.step,
            seconds=loop.seconds,
            losses=loop.losses,
            before=loop.before,
            after=after,
            discarded=discarded,
        )
        record.save(folder)
        model_files(folder).remove([loop.checkpoint.name])
        shutil.rmtree(stage.scratch, ignore_errors=True)


def _is_worse(after: Figures, before: Figures) -> bool:
    """By the mean of the headline figures. Without a val split, nothing is known to be worse."""
    changes = [after[name] - before[name] for name in after if name in before and "/" not in name]
    return bool(changes) and statistics.fmean(changes) < 0


def _save_stage(stage: TrainingStage, folder: Path) -> None:
    manifest = stage.network.manifest
    untrained = tuple(part for part in manifest.untrained if part != stage.plan.part or stage.plan.baseline)
    with model_files(folder).writing() as draft:
        stage.save(draft)
    if untrained != manifest.untrained:  # Only once the weights are in place.
        with model_files(folder).writing() as draft:
            manifest.model_copy(update={"untrained": untrained}).save(draft)


def _report(title: str, figures: Figures) -> Figures:
    """Figures with a slash in their name are detail, for the record and the curves."""
    if headlines := [f"{name} {value:.2f}" for name, value in figures.items() if "/" not in name]:
        logger.info("%s: %s", title, ", ".join(headlines))
    return {name: value for name, value in figures.items() if value == value}  # JSON has no NaN.


def _stage_type(plan: StageSettings) -> type[TrainingStage]:
    module, name = STAGES[plan.part].split(".")
    return getattr(import_module(f"foveanet_ros.training.{module}"), name)


def _open_record(recipe: Recipe, folder: Path) -> Record:
    record = Record.load(folder)
    if record is None:
        if not is_empty(folder):
            raise DataError(f"{folder} is neither empty nor a training run. Choose another --output.")
        return Record(recipe=recipe)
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


def _check_classes(stage: str, recipe: Recipe, splits: list[Frames]) -> None:
    """A network learns never to predict a class that it is never shown."""
    pixels = np.sum([frames.pixels for frames in splits], 0)
    absent = [entry.name for class_id, entry in enumerate(recipe.classes) if not pixels[class_id]]
    if not absent:
        return
    fault = f"Stage {stage} has no pixel of {some(absent)} in {', '.join(frames.dataset.name for frames in splits)}"
    # A public list stays whole, so that its ids match the data set's even when only part of that is used.
    if recipe.classes in CLASS_LISTS.values() and len(recipe.classes) - len(absent) >= 2:
        logger.warning("%s, so the model will not find that.", fault)
        return
    if pixels[VOID]:
        fault += f", where {pixels[VOID] / pixels.sum():.0%} of the pixels are {VOID} or unlabelled, and so ignored"
    raise DataError(
        f"{fault}. A mask must hold each class's position in the class list: 0, 1, 2 and so on. Label the class, or "
        "take it out of the recipe. `foveanet adapt` keeps the classes that you did not label."
    )


def _check_data(
    recipe: Recipe, plans: dict[str, StageSettings], root: Path, worker: Worker
) -> tuple[dict[str, Frames], dict[str, Frames]]:
    """The train and val splits of every data set that the plans use."""
    used = {name: source for name, source in recipe.data.items() if any(name in plan.data for plan in plans.values())}
    opened = {name: source.open_splits(root, recipe.classes) for name, source in used.items()}
    datasets = {(name, role): opened[name][role] for role in ("train", "val") for name in used if role in opened[name]}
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
