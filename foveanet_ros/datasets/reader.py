"""Reads any data set that `Catalogue` knows, with its labels as a model's class ids."""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.datasets.catalogue import Catalogue
from foveanet_ros.datasets.class_file import read_class_file, read_text
from foveanet_ros.datasets.class_table import ClassTable
from foveanet_ros.datasets.classes import VOID, DataError, UnknownClassError, class_lookup, plain_name, some
from foveanet_ros.datasets.drawn.shapes import Drawing
from foveanet_ros.datasets.listing import Files, Listing
from foveanet_ros.datasets.masks import MaskReader, numbers_in, open_picture
from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.media.compression import orientation_of, turn_upright
from foveanet_ros.media.images import decode_image, read_image

logger = logging.getLogger(__name__)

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
    """One split of the data set in `root`; by default `val`, or else all of it.

    A plain folder's masks hold positions in `mask_classes`, by default those of its table or else the model's
    `classes`. Its boxes hold positions in `box_classes`, by default the lines of `box_classes.txt`.
    """

    def __init__(
        self,
        root: Path | Catalogue,
        split: str | None,
        classes: Sequence[SemanticClass],
        *,
        rename: Mapping[str, str | None] | None = None,
        masks: str = "masks",
        mask_classes: Sequence[str] = (),
        box_classes: Sequence[str] = (),
    ) -> None:
        catalogue = root if isinstance(root, Catalogue) else Catalogue(root, masks)
        splits = catalogue.choose(split)
        listing = catalogue.listing(splits)
        self.name = f"{catalogue.name} {' and '.join(filter(None, splits))}".strip()
        self.classes, self.layout, self.files = tuple(classes), listing.layout, listing.files
        first = self.files[0]
        self.has_labels = first.labels is not None
        self.has_instances = isinstance(first.labels, Drawing) or (self.has_labels and first.instances is not None)
        self.has_boxes = any(files.boxes for files in self.files)
        self.has_markings = first.markings is not None
        is_camvid = self.has_markings and self.layout == "camvid"
        self._marking_ids = _camvid_marking_ids(catalogue.root) if is_camvid else None
        if listing.unlabelled:
            logger.info("%s: left out %d frames that have no labels", self.name, listing.unlabelled)

        self._table = _choose_table(listing, mask_classes, classes)
        self._masks = MaskReader(self._table, classes)
        box_list = catalogue.root / "box_classes.txt"
        has_list = box_list.is_file() and not box_classes
        self._box_table = ClassTable.read(box_list) if has_list else ClassTable.of_names("", box_classes)
        try:
            if self.has_boxes and not self._box_table.names:
                raise DataError("its boxes need a class list. Write one name a line in box_classes.txt.")
            known = set(map(plain_name, (*self._table.names, *self._box_table.names)))
            if strangers := [name for name in rename or () if plain_name(name) not in known]:
                raise DataError(f"`rename` names {some(strangers)}, which is not among its classes.")
            self._refuse_black_and_white()
            self._lookup = self._label_lookup(rename or {})
            self._box_lookup = class_lookup(self._box_table.names if self.has_boxes else (), classes, rename)
        except DataError as error:
            raise DataError(f"{catalogue.root}: {error}") from None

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
        image = _read_image(files)
        size = image.shape[:2]
        labels, instances = self._labels(files, size)
        return Sample(
            files.name,
            image,
            None if labels is None else np.asarray(cv2.LUT(labels, self._lookup), np.uint8),
            self._instances(files.instances, files, size) if files.instances else instances,
            self._boxes(files, size) if self.has_boxes else None,
            self._doubts(files.doubts, files, size) if files.doubts else None,
            self._markings(files.markings, files, size) if files.markings else None,
        )

    def _label_lookup(self, rename: Mapping[str, str | None]) -> Pixels:
        """A class that the model lacks does no harm if nothing is labelled as it."""
        names = self._table.names if self.has_labels else ()
        try:
            return class_lookup(names, self.classes, rename, self._table.optional)
        except UnknownClassError as error:
            unknown = set(error.names)
            is_drawn = isinstance(self.files[0].labels, Drawing)
            if is_drawn or unknown - set(names):  # The second is a wrong name in `rename`.
                raise
            for positions in self._positions_used():
                if unknown & {names[position] for position in positions - {VOID}}:
                    raise
            return class_lookup(names, self.classes, {**rename, **dict.fromkeys(unknown)}, self._table.optional)

    def _refuse_black_and_white(self) -> None:
        """Masks of 0 and 255 are meant as two classes, but 255 is void."""
        names, used = self._table.names, set()
        if len(names) < 2 or VOID in self._table.ids:
            return
        for positions in self._positions_used(only_ids=True):
            used |= positions
            if used - {0, VOID}:
                return
        if used == {0, VOID}:
            raise DataError(
                f"its masks hold only 0 and {VOID}, and {VOID} means unlabelled, so {some(names[1:], 3)} would have no "
                f"pixels. If {VOID} is a class, say so in classes.txt, with lines such as `0 {names[0]}` and "
                f"`{VOID} {names[1]}`."
            )

    def _positions_used(self, only_ids: bool = False) -> Iterator[set[int]]:
        """Mask by mask. With `only_ids`, it ends at one that is in colour."""
        for files in self.files:
            if isinstance(files.labels, Path):
                with suppress(DataError):  # It is reported when its frame is read.
                    if only_ids and numbers_in(open_picture(files.labels)) is None:
                        return
                    yield set(np.flatnonzero(np.bincount(self._masks.read(files.labels).ravel())).tolist())

    def _labels(self, files: Files, size: tuple[int, ...]) -> tuple[Pixels | None, NDArray[np.int32] | None]:
        """Positions in the table, and a drawing's instances."""
        if isinstance(files.labels, Drawing):
            drawing = files.labels
            positions, instances = drawing.paint(self._table.names, drawing.size or (size[0], size[1]))
            return _fit(positions, drawing.source, files, size), _fit(instances, drawing.source, files, size)
        if files.labels is None:
            return None, None
        return _fit(self._masks.read(files.labels), files.labels, files, size), None

    def _instances(self, path: Path, files: Files, size: tuple[int, ...]) -> NDArray[np.int32]:
        values = _read_numbers(path, files, size).astype(np.int32)
        if self.layout == "cityscapes":
            values[values < 1000] = 0
        elif self.layout == "kitti":
            values[values % 256 == 0] = 0
        return values

    def _doubts(self, path: Path, files: Files, size: tuple[int, ...]) -> Pixels:
        values = _fit(np.asarray(open_picture(path)), path, files, size)
        if values.shape[2:] != (2,):
            raise DataError(f"{path} is not as `foveanet label` wrote it. Delete its folder.")
        return np.dstack([cv2.LUT(np.ascontiguousarray(values[..., 0]), self._lookup), values[..., 1]])

    def _markings(self, path: Path, files: Files, size: tuple[int, ...]) -> Pixels:
        values = _read_numbers(path, files, size)
        return (values != 0 if self._marking_ids is None else np.isin(values, self._marking_ids)).astype(np.uint8)

    def _boxes(self, files: Files, size: tuple[int, ...]) -> Boxes:
        rows, ids = [], self._box_table.ids
        for number, line in enumerate(read_text(files.boxes).splitlines() if files.boxes else [], 1):
            if not line.strip():
                continue
            try:
                kind, x, y, width, height = map(float, line.split())
                if kind not in ids or not all(0 <= v <= 1.01 for v in (x, y, width, height)):
                    raise ValueError
            except ValueError:
                raise DataError(
                    f"{files.boxes}, line {number}: {line[:80]!r} is not a box. Expected a class from {ids[0]} to "
                    f"{ids[-1]}, then centre x, centre y, width and height as fractions of the frame."
                ) from None
            if (class_id := self._box_lookup[ids.index(int(kind))]) != VOID:
                corners = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1)
                rows.append([class_id, *corners * (size[::-1] * 2)])
        return np.array(rows, np.float32).reshape(-1, 5)


def _choose_table(listing: Listing, mask_classes: Sequence[str], classes: Sequence[SemanticClass]) -> ClassTable:
    if mask_classes and listing.layout in ("folder", "voc"):
        return ClassTable.of_names("`mask_classes`", mask_classes)
    if listing.table:
        return listing.table
    own = ClassTable.of_names("the model's list of classes", [entry.name for entry in classes])
    # Pascal VOC's ids begin with the background, so they are not the model's.
    return replace(own, ids=() if listing.layout == "voc" else own.ids, colours=tuple(entry.color for entry in classes))


def _camvid_marking_ids(root: Path) -> list[int]:
    path = root / "original_labels" / "classes.txt"
    entries = read_class_file(path) if path.is_file() else {}
    ids = [value for value, fields in entries.items() if fields["name"].startswith("LaneMkgs")]
    if not ids:
        raise DataError(f"{path} must list CamVid's 32 classes in the order of their ids, with LaneMkgsDriv.")
    return ids


def _read_image(files: Files) -> Pixels:
    embedded = _embedded_image(files)
    try:
        return (read_image(files.image) if embedded is None else decode_image(embedded)).rgb()
    except FrameError as error:
        raise DataError(f"{files.image} is damaged, or is not an image. {error}") from None


def _embedded_image(files: Files) -> bytes | None:
    return files.labels.embedded() if isinstance(files.labels, Drawing) and files.labels.embedded else None


def _read_numbers(path: Path, files: Files, size: tuple[int, ...]) -> NDArray[Any]:
    if (values := numbers_in(open_picture(path))) is None:
        raise DataError(f"{path} holds colours. Save it as a greyscale or palette PNG of ids.")
    return _fit(values, path, files, size)


def _fit(values: NDArray[Any], source: Path, files: Files, size: tuple[int, ...]) -> NDArray[Any]:
    """Turns labels that were made by a tool which shows a photo on its side, ignoring its EXIF orientation."""
    if values.shape[:2] == size:
        return values
    if values.shape[:2] == size[::-1]:
        turned = turn_upright(values, orientation_of(_embedded_image(files) or files.image.read_bytes()))
        if turned.shape[:2] == size:
            return turned
    raise DataError(f"{source} is {values.shape[1]}x{len(values)}, but its image is {size[1]}x{size[0]}: {files.image}")
