"""Reads CamVid, Cityscapes, KITTI semantics and plain folders, with their labels as a model's class ids."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveanet_ros.datasets import classes as lists
from foveanet_ros.datasets.classes import VOID, DataError, class_lookup
from foveanet_ros.datasets.layouts import Files, detect_layout, find_files, some
from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.media.images import read_image

Boxes = NDArray[np.float32]  # Rows of class id, left, top, right, bottom; in pixels.


@dataclass(frozen=True)
class Sample:
    """One frame. What its data set does not have is None."""

    name: str
    image: Pixels  # RGB.
    labels: Pixels | None = None  # Class ids, or VOID.
    instances: NDArray[np.int32] | None = None  # The data set's number for each object; 0 elsewhere.
    boxes: Boxes | None = None
    doubts: Pixels | None = None  # A teacher's second choice, and its share of 255: (height, width, 2).
    markings: Pixels | None = None  # 1 on paint, and 0 elsewhere.


class DataSet:
    """One split of the data set in `root`, whose layout is recognised by its folders.

    A plain folder's masks hold positions in `mask_classes`, by default the lines of its `classes.txt` or else
    the model's `classes`. Its boxes hold positions in `box_classes`, by default the lines of `box_classes.txt`.
    """

    def __init__(
        self,
        root: Path,
        split: str,
        classes: Sequence[SemanticClass],
        *,
        rename: Mapping[str, str | None] | None = None,
        masks: str = "masks",
        mask_classes: Sequence[str] = (),
        box_classes: Sequence[str] = (),
    ) -> None:
        self.name, self.classes = f"{root.name} {split}", tuple(classes)
        self.layout = detect_layout(root, split)
        self.files = find_files(root, split, self.layout, masks)
        self.has_labels = self.files[0].labels is not None
        self.has_instances = self.has_labels and self.files[0].instances is not None
        self.has_boxes = any(files.boxes for files in self.files)
        self.has_markings = self.files[0].markings is not None
        self._marking_ids = _camvid_marking_ids(root) if self.has_markings and self.layout == "camvid" else None

        optional: frozenset[str] = frozenset()
        if self.layout == "folder":
            self._names = mask_classes or _read_names(root / "classes.txt") or [entry.name for entry in classes]
        elif self.layout == "camvid":
            self._names, optional = [*(entry.name for entry in lists.CAMVID), "void"], frozenset({"void"})
        else:
            self._names, optional = lists.CITYSCAPES_IDS, lists.UNSCORED_IN_CITYSCAPES
        self._box_names = box_classes or _read_names(root / "box_classes.txt")
        try:
            if self.has_boxes and not self._box_names:
                raise DataError("its boxes need a class list. Write one name a line in box_classes.txt.")
            if strangers := set(rename or ()) - {*self._names, *self._box_names}:
                raise DataError(f"`rename` names {some(sorted(strangers))}, which is not among its classes.")
            self._lookup = class_lookup(self._names if self.has_labels else (), classes, rename, optional)
            self._box_lookup = class_lookup(self._box_names if self.has_boxes else (), classes, rename)
        except DataError as error:
            raise DataError(f"{root}: {error}") from None

    def subset(self, indices: Sequence[int], name: str) -> "DataSet":
        part = copy.copy(self)
        part.name, part.files = name, [self.files[index] for index in indices]
        return part

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        """Raises DataError, naming the file, for anything that is wrong with this frame."""
        files = self.files[index]
        image = _read_image(files.image)
        size = image.shape[:2]
        return Sample(
            files.name,
            image,
            self._labels(files.labels, size) if files.labels else None,
            self._instances(files.instances, size) if files.instances else None,
            self._boxes(files, size) if self.has_boxes else None,
            self._doubts(files.doubts, size) if files.doubts else None,
            self._markings(files.markings, size) if files.markings else None,
        )

    def _labels(self, path: Path, size: tuple[int, ...]) -> Pixels:
        values = _read_plane(path, size)
        if (stray := ((values >= len(self._names)) & (values != VOID)) | (values < 0)).any():
            raise DataError(
                f"{path} holds the label {some(np.unique(values[stray]))}, but the class list has only 0 to "
                f"{len(self._names) - 1}. Add the class, or write {VOID} where there is none."
            )
        return np.asarray(cv2.LUT(values.astype(np.uint8), self._lookup), np.uint8)

    def _instances(self, path: Path, size: tuple[int, ...]) -> NDArray[np.int32]:
        values = _read_plane(path, size).astype(np.int32)
        if self.layout == "cityscapes":
            values[values < 1000] = 0
        elif self.layout == "kitti":
            values[values % 256 == 0] = 0
        return values

    def _doubts(self, path: Path, size: tuple[int, ...]) -> Pixels:
        values = _read_plane(path, (*size, 2))
        return np.dstack([cv2.LUT(np.ascontiguousarray(values[..., 0]), self._lookup), values[..., 1]])

    def _markings(self, path: Path, size: tuple[int, ...]) -> Pixels:
        values = _read_plane(path, size)
        return (values != 0 if self._marking_ids is None else np.isin(values, self._marking_ids)).astype(np.uint8)

    def _boxes(self, files: Files, size: tuple[int, ...]) -> Boxes:
        rows = []
        for number, line in enumerate(_read_lines(files.boxes) if files.boxes else [], 1):
            if not line:
                continue
            try:
                kind, x, y, width, height = map(float, line.split())
                if kind not in range(len(self._box_names)) or not all(0 <= v <= 1.01 for v in (x, y, width, height)):
                    raise ValueError
            except ValueError:
                raise DataError(
                    f"{files.boxes}, line {number}: {line[:80]!r} is not a box. Expected a class from 0 to "
                    f"{len(self._box_names) - 1}, then centre x, centre y, width and height as fractions of the frame."
                ) from None
            if (class_id := self._box_lookup[int(kind)]) != VOID:
                corners = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1)
                rows.append([class_id, *corners * (size[::-1] * 2)])
        return np.array(rows, np.float32).reshape(-1, 5)


def _camvid_marking_ids(root: Path) -> list[int]:
    path = root / "original_labels" / "classes.txt"
    ids = [value for value, name in enumerate(_read_names(path)) if name.startswith("LaneMkgs")]
    if not ids:
        raise DataError(f"{path} must list CamVid's 32 classes in the order of their ids, with LaneMkgsDriv.")
    return ids


def _read_lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").rstrip().splitlines()]
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _read_names(path: Path) -> list[str]:
    names = (_read_lines(path) or [""]) if path.is_file() else []
    if "" in names:  # Whether it counts would change every id below it.
        raise DataError(f"{path}, line {names.index('') + 1} is empty. Write one class a line, in the order of ids.")
    if len(names) > VOID:
        raise DataError(f"{path} has {len(names)} classes, over the limit of {VOID}.")
    return names


def _read_image(path: Path) -> Pixels:
    try:
        return read_image(path).rgb()
    except FrameError as error:
        raise DataError(f"{path} is damaged, or is not an image. {error}") from None


def _read_plane(path: Path, shape: tuple[int, ...]) -> NDArray[np.integer]:
    try:
        with Image.open(path) as picture:  # Unlike OpenCV, Pillow gives a palette image's indices.
            if picture.format == "JPEG":
                raise DataError(
                    f"{path} is a JPEG, whose compression changes ids. Save it again from its source as PNG."
                )
            values = np.asarray(picture)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise DataError(f"{path} is damaged, or is not an image. Replace or remove it.") from None
    if len(shape) == 2 and values.shape[2:] >= (3,) and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]  # Grey that was saved as colour.
    if values.shape[:2] != shape[:2]:
        raise DataError(f"{path} is {values.shape[1]}x{len(values)}, but its image is {shape[1]}x{shape[0]}.")
    if values.shape != shape:
        raise DataError(f"{path} holds colours. Save it as a greyscale or palette PNG of ids.")
    return values
