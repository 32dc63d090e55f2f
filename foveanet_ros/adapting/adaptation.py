"""From a model and a folder of labels to a model that does better on them."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from foveanet_ros.adapting import report
from foveanet_ros.adapting.examples import CPU, ParentRunner
from foveanet_ros.adapting.learning import choose_strength, learn, learn_familiarity
from foveanet_ros.adapting.meanings import Meanings, find_meanings
from foveanet_ros.datasets.classes import DataError
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.datasets.splits import classes_in, train_and_val
from foveanet_ros.errors import ModelError
from foveanet_ros.evaluation.tables import Table
from foveanet_ros.export.writer import export
from foveanet_ros.manifest import AUTO, Manifest
from foveanet_ros.model.adapter import Adapter, adapter_name
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings
from foveanet_ros.storage.checksums import checksums_of
from foveanet_ros.storage.model_files import model_files
from foveanet_ros.training.features import FrozenNetwork
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.inheritance import inherit

logger = logging.getLogger(__name__)

FEWEST_VIEWS, MOST_VIEWS, MOST_VIEWS_OF_A_FRAME = 56, 100, 4
MOST_HELD_OUT = 24  # Frames that are scored.


def adapt(
    labels: Path,
    parent_folder: Path,
    output: Path,
    steps: int,
    new: Mapping[str, str],
    merge: Mapping[str, Sequence[str]],
) -> Table:
    """Writes the model and its page into `output`, and returns the scores. See `find_meanings` for the last two."""
    manifest = Manifest.load(parent_folder)
    if manifest.architecture is None:
        raise ModelError(f"{manifest.name} is an imported network, which `adapt` cannot teach. Use its own tools.")
    train, held_out, meanings = _read_labels(labels, manifest, new, merge)
    how = f"It was adapted to {labels.name}, on {len(train)} frames."
    torch.manual_seed(0)
    with _open(parent_folder) as parent:
        network = _with_new_adapters(FoveaNet.load(parent_folder), meanings, how)
        with model_files(output).writing() as draft:
            before = {}
            for mode in manifest.modes:
                logger.info("Adapting mode %s", mode)
                before[mode] = report.run_trial(parent, mode, held_out, meanings, "before")
                with tempfile.TemporaryDirectory(dir=draft) as scratch:
                    _teach(network, parent, mode, (train, held_out), meanings, steps, Path(scratch))
            after = _export_no_worse(network, draft, before, held_out, meanings)
            page = report.page(network.manifest.name, before, after, held_out, meanings)
            (draft / report.PAGE).write_text(page, encoding="utf-8")
    return report.score_table(before, after, held_out)


def _open(folder: Path) -> Segmenter:
    return Segmenter(Settings(model=folder, mode=AUTO, backend="cpu"))


def _read_labels(
    root: Path, parent: Manifest, new: Mapping[str, str], merge: Mapping[str, Sequence[str]]
) -> tuple[DataSet, DataSet, Meanings]:
    """Reads every frame now, so that a faulty one is named before any work."""
    labels = classes_in(root, parent.classes)
    train, held_out = train_and_val(root, labels)
    if not (train.has_labels and held_out.has_labels):
        raise DataError(f"{root} has frames without masks or outlines. See `foveanet label`.")
    scored = np.unique(np.linspace(0, len(held_out) - 1, MOST_HELD_OUT).astype(int))
    held_out = held_out.subset(scored.tolist(), held_out.name)
    taught, checked = (Frames(split, CPU).pixels[: len(labels)] > 0 for split in (train, held_out))
    meanings = find_meanings(parent, labels, (taught | checked).tolist(), new, merge)

    counts = np.array([bool(members) for members in meanings.members])
    for split, drawn in (train, taught), (held_out, checked):
        if not (drawn & counts).any():
            raise DataError(
                f"{split.name} has no pixel of any class: all are background or unlabelled. Label more frames."
            )
    for line, is_drawn in zip(meanings.describe(), taught | checked, strict=True):
        if line and is_drawn:
            logger.info("%s", line)
    for label, members, is_taught, is_checked in zip(meanings.labels, meanings.members, taught, checked, strict=True):
        if members and min(members) >= meanings.known:
            if not is_taught:
                raise DataError(f"Only held-out frames show {label}, so it cannot be learned. Label more frames of it.")
            if not is_checked:
                logger.warning("No held-out frame shows %s, so it cannot be scored. Label more frames of it.", label)
    if undrawn := [label.name for label, is_drawn in zip(labels, taught | checked, strict=True) if not is_drawn]:
        logger.info("No frame shows %s. The model keeps what it knows of them, if anything.", ", ".join(undrawn))
    return train, held_out, meanings


def _with_new_adapters(parent: FoveaNet, meanings: Meanings, how: str) -> FoveaNet:
    old = parent.manifest
    hierarchy = [[old.scored_classes[member].name for member in group] for group in old.class_groups]
    categories = [{old.scored_classes[member].category for member in group} for group in old.class_groups]
    for entry in meanings.added:
        if not any(entry.category in group for group in categories):
            hierarchy.append([])
            categories.append({entry.category})
        hierarchy[[entry.category in group for group in categories].index(True)].append(entry.name)
    changes = {
        "name": old.name.removesuffix("-adapted") + "-adapted",
        "classes": meanings.classes,
        "hierarchy": hierarchy,
        "adaptations": (*old.adaptations, len(meanings.added)),
    }
    network = FoveaNet(Manifest.model_validate(old.model_dump() | changes).derived_from(old, how))
    inherit(network, parent)
    network.calibrate(parent.input_ranges)  # The networks stay as they are.
    return network.eval()


def _newest_adapter(network: FoveaNet, mode: str) -> Adapter:
    adapter = network.get_submodule(f"adapters.{adapter_name(mode, len(network.manifest.adaptations) - 1)}")
    assert isinstance(adapter, Adapter)
    return adapter


def _teach(
    network: FoveaNet,
    parent: Segmenter,
    mode: str,
    splits: tuple[DataSet, DataSet],
    meanings: Meanings,
    steps: int,
    scratch: Path,
) -> None:
    adapter, scored = _newest_adapter(network, mode), network.manifest.scored_classes
    frozen = None
    if adapter.reduce_tokens is not None:
        transformer = network.transformer()
        frozen = FrozenNetwork(transformer, lambda image: [transformer(image)], CPU)
    with closing(ParentRunner(parent, mode, frozen, meanings.allowed(scored))) as observer:
        examples = observer.cache(splits[0], _view_count(len(splits[0])), scratch / "train")
        held_out = observer.cache(splits[1], len(splits[1]), scratch / "held-out")
    learn(adapter, examples, steps, mode)
    learn_familiarity(adapter.familiarity, examples, held_out)
    choose_strength(adapter, held_out, meanings, [meanings.classes.index(entry) for entry in scored])


def _view_count(frames: int) -> int:
    return min(max(frames, FEWEST_VIEWS), MOST_VIEWS, MOST_VIEWS_OF_A_FRAME * frames)


def _export_no_worse(
    network: FoveaNet, folder: Path, before: Mapping[str, report.Trial], held_out: DataSet, meanings: Meanings
) -> dict[str, report.Trial]:
    """Judges the exported model itself. A mode that is no better for its adapter gets one that changes nothing."""

    def try_modes(modes: Sequence[str]) -> dict[str, report.Trial]:
        with _open(folder) as model:
            return {mode: report.run_trial(model, mode, held_out, meanings, "after") for mode in modes}

    logger.info("Exporting, and scoring the result")
    export(network, folder)
    after = try_modes(list(before))
    gains = {mode: after[mode].tally.mean_iou() - before[mode].tally.mean_iou() for mode in before}
    for mode in before:
        if gains[mode] <= 0:
            logger.warning("Mode %s did not improve on the held-out frames, so it stays as it was.", mode)
    if worse := [mode for mode in before if gains[mode] < 0]:
        for mode in worse:
            _newest_adapter(network, mode).scale_changes(0, 0)
        network.save_part("adapters", folder)  # The graphs read their weights from that file.
        Manifest.load(folder).model_copy(update={"checksums": checksums_of(folder)}).save(folder)
        after |= try_modes(worse)
    return after
