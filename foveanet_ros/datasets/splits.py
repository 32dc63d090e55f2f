"""A folder of labels as a whole: its classes, and the frames to learn from and to hold out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from foveanet_ros.datasets.class_file import complete_class
from foveanet_ros.datasets.classes import DataError
from foveanet_ros.datasets.holdout import hold_out
from foveanet_ros.datasets.layouts import detect_layout
from foveanet_ros.datasets.reader import DataSet, _read_names
from foveanet_ros.manifest import SemanticClass


def classes_in(root: Path, model_classes: Sequence[SemanticClass]) -> tuple[SemanticClass, ...]:
    """The classes that the folder names. Labels that name none are in the model's own classes."""
    names = _read_names(root / "classes.txt")
    return tuple(complete_class(name, class_id) for class_id, name in enumerate(names)) or tuple(model_classes)


def train_and_val(
    root: Path, classes: Sequence[SemanticClass], rename: Mapping[str, str | None] | None = None
) -> tuple[DataSet, DataSet]:
    """The folder's own two splits. If it lacks one, frames are held out by drive or time."""
    found = [DataSet(root, split, classes, rename=rename) for split in ("train", "val") if _has_split(root, split)]
    if len(found) == 2:
        return found[0], found[1]
    whole = found[0] if found else DataSet(root, "train", classes)
    train, val = hold_out([files.name for files in whole.files])
    if not train:
        raise DataError(f"{root} has one frame, and it takes two to hold one out. Label more frames.")
    return whole.subset(train, f"{root.name} train"), whole.subset(val, f"{root.name} held out")


def _has_split(root: Path, split: str) -> bool:
    try:
        return bool(detect_layout(root, split))
    except DataError:
        return False
