"""What every kind of data set comes down to: splits, each a list of frames' files."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from foveanet_ros.datasets.class_table import ClassTable
from foveanet_ros.datasets.drawn.shapes import Drawing

IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
UNSPLIT = ""
CVAT_DEFAULT = "default"  # The split of a task that has none.
_ROLES = {"train": r"train(ing)?(\d{4})?", "val": r"val(id(ation)?)?(\d{4})?", "test": r"test(ing)?(\d{4})?"}


@dataclass(frozen=True)
class Files:
    """One frame's files. `name` is the stem that they share."""

    name: str
    image: Path
    labels: Path | Drawing | None = None
    instances: Path | None = None
    boxes: Path | None = None
    doubts: Path | None = None
    markings: Path | None = None


@dataclass(frozen=True)
class Listing:
    layout: str
    files: list[Files]
    table: ClassTable | None  # Without one, masks hold the model's own ids or colours.
    unlabelled: int = 0  # Frames that are left out, since a tool exported them with no label.


Splits = dict[str, Callable[[], Listing]]  # A fault in one split does not stop the use of another.


def role_of(split: str) -> str:
    """`Validation` and `val2017` are `val`. Any other name is UNSPLIT."""
    return next((role for role, form in _ROLES.items() if re.fullmatch(form, split, re.IGNORECASE)), UNSPLIT)


def role_among(words: Iterable[str]) -> str:
    return next(filter(None, map(role_of, words)), UNSPLIT)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def visible_files(folder: Path) -> list[Path]:
    """In all its subfolders, and in each linked folder once."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = [name for name in folders if not is_hidden(name) and Path(parent, name).resolve() not in seen]
        files += [Path(parent, name) for name in names if not is_hidden(name)]
    return sorted(files)
