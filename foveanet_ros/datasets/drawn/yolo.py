"""YOLO's polygons: a text file for each image, in which a line is a class and then fractions of the frame."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
import yaml

from foveanet_ros.datasets.class_file import load_yaml, read_text
from foveanet_ros.datasets.class_table import ClassTable
from foveanet_ros.datasets.classes import DataError, some
from foveanet_ros.datasets.drawn.image_index import ImageIndex
from foveanet_ros.datasets.drawn.shapes import Drawing, DrawnFrame, Region, Shape, Size, corners
from foveanet_ros.datasets.listing import role_of

NAME_LISTS = "classes.txt", "obj.names"
_OVERHANG = 0.5  # Of the frame. Tools let a polygon cross the border, but pixels in place of fractions go far past it.


def read_yolo(files: Sequence[Path], index: ImageIndex) -> list[DrawnFrame]:
    texts = {path for path in files if path.suffix == ".txt" and path.name not in NAME_LISTS}
    labels = {image: next(filter(texts.__contains__, _label_paths(image, index.root)), None) for image in index.images}
    if not any(labels.values()):
        return []
    unused = texts - set(labels.values())
    if lonely := sorted(path for path in unused if "labels" in path.relative_to(index.root).parent.parts):
        raise DataError(f"No image goes with {some(lonely)}. Add the image, or remove the file.")
    table, settings = _find_settings(files, index.root)
    splits = _listed_splits(settings, Path(table.source), index)
    rows = {image: _read_rows(path, table) if path else [] for image, path in labels.items()}
    lengths = {len(numbers) for own in rows.values() for _, numbers in own}
    if lengths == {4} or "kpt_shape" in settings:
        raise DataError(f"{index.root} holds only boxes or poses, which do not mark pixels. Export polygons.")
    frames = []
    for image, own in rows.items():
        shapes = [Shape(name, partial(_fill, numbers)) for name, numbers in own]
        frames.append(
            DrawnFrame(image, Drawing(labels[image] or image, shapes, is_ordered=False), splits.get(image, ""))
        )
    return frames


def _label_paths(image: Path, root: Path) -> list[Path]:
    """With `labels` in place of `images`, or else beside the image."""
    parts = image.relative_to(root).with_suffix(".txt").parts
    swapped = [root.joinpath(*parts[:n], "labels", *parts[n + 1 :]) for n, part in enumerate(parts) if part == "images"]
    return [*reversed(swapped), image.with_suffix(".txt")]


def _find_settings(files: Sequence[Path], root: Path) -> tuple[ClassTable, dict[str, Any]]:
    found = []
    for path in (path for path in files if path.suffix.lower() in (".yaml", ".yml")):
        try:
            settings = load_yaml(read_text(path))
        except yaml.YAMLError as error:
            raise DataError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        if isinstance(settings, dict) and "names" in settings:
            found.append((ClassTable.read(path), settings))
    found = found or [(ClassTable.read(path), {}) for path in files if path.name in NAME_LISTS]
    if not found:
        raise DataError(f"{root} has YOLO's text files, but no data.yaml with `names`, nor a classes.txt. Add one.")
    first = found[0][0]
    if others := [table.source for table, _ in found if (table.names, table.ids) != (first.names, first.ids)]:
        raise DataError(f"{first.source} and {others[0]} list different classes. Remove one.")
    return found[0]


def _listed_splits(settings: dict[str, Any], source: Path, index: ImageIndex) -> dict[Path, str]:
    """Where data.yaml names a file that lists a split's images. An image in two lists is for training."""
    splits = {}
    for key in ("test", "val", "train"):
        listing = source.parent / PureWindowsPath(str(settings.get(key))).name
        if listing.suffix == ".txt" and listing.is_file():
            for line in filter(None, map(str.strip, read_text(listing).splitlines())):
                splits[index.find(line, listing, role_of(key))] = key
    return splits


def _read_rows(path: Path, table: ClassTable) -> list[tuple[str, list[float]]]:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            kind, *numbers = map(float, line.split())
            is_inside = all(-_OVERHANG <= value <= 1 + _OVERHANG for value in numbers)
            if kind not in table.ids or len(numbers) < 4 or len(numbers) % 2 or not is_inside:
                raise ValueError
        except ValueError:
            raise DataError(
                f"{path}, line {number}: {line[:80]!r} is not a polygon. Expected a class of {table.source}, "
                "then x and y of each corner as fractions of the frame."
            ) from None
        rows.append((table.names[table.ids.index(int(kind))], numbers))
    return rows


def _fill(numbers: list[float], size: Size) -> Region:
    """With its outline, as Ultralytics fills it. Four numbers are a rectangle's centre and size."""
    if len(numbers) == 4:
        x, y, width, height = numbers
        numbers = corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    points = np.reshape(numbers, (-1, 2)) * size[::-1]
    canvas = np.zeros(size, np.uint8)
    cv2.fillPoly(canvas, [points.round().astype(np.int32)], (1,))
    return canvas.view(bool)
