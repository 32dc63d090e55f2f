"""A folder of labels as a whole: its classes, and the frames to learn from and to hold out."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from foveanet_ros.datasets.catalogue import Catalogue
from foveanet_ros.datasets.class_file import complete_class
from foveanet_ros.datasets.classes import NO_CLASS, DataError, counterpart, plain_name
from foveanet_ros.datasets.holdout import hold_out
from foveanet_ros.datasets.listing import UNSPLIT
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.manifest import SemanticClass

logger = logging.getLogger(__name__)


def classes_in(root: Path, model_classes: Sequence[SemanticClass]) -> tuple[SemanticClass, ...]:
    """The classes that the folder names. Labels that name none are in the model's own classes."""
    catalogue = Catalogue(root)
    table = catalogue.listing(catalogue.choose(None)[:1]).table
    if table is None:
        return tuple(model_classes)
    names: dict[str, str] = {}
    for name in table.names:
        is_ignorable = name in table.optional or plain_name(name) in NO_CLASS
        if not is_ignorable or counterpart(name, model_classes) is not None:
            names.setdefault(plain_name(name), name)
    return tuple(complete_class(name, class_id) for class_id, name in enumerate(names.values()))


def train_and_val(
    root: Path, classes: Sequence[SemanticClass], rename: Mapping[str, str | None] | None = None, **options: Any
) -> tuple[DataSet, DataSet]:
    """The folder's own two splits. If it lacks one, frames are held out by drive or time. `options` go to `DataSet`."""
    catalogue = Catalogue(root, options.get("masks", "masks"))
    has_train = "train" in catalogue or bool(catalogue.with_role("train") or catalogue.with_role(UNSPLIT))
    has_val = bool(catalogue.with_role("val"))
    first = DataSet(catalogue, "val" if has_val and not has_train else "train", classes, rename=rename, **options)
    if has_train and has_val:
        return first, DataSet(catalogue, "val", classes, rename=rename, **options)
    if first.files[0].doubts or not (first.has_labels or first.has_boxes):  # A teacher's labels are no yardstick.
        raise catalogue.lacks("val" if has_train else "train")
    train, val = hold_out([files.name for files in first.files])
    if not train:
        raise DataError(f"{root} has one frame, and it takes two to hold one out. Label more frames.")
    logger.info("%s: learning from %d of %d frames, and holding out %d", root, len(train), len(first), len(val))
    return first.subset(train, f"{root.name} train"), first.subset(val, f"{root.name} held out")
