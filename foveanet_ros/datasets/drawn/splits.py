"""Finds the shapes that a tool has left in a folder, and sorts their frames into splits."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from foveanet_ros.datasets.class_table import ClassTable
from foveanet_ros.datasets.classes import VOID, DataError
from foveanet_ros.datasets.drawn.coco import is_coco, read_coco
from foveanet_ros.datasets.drawn.cvat import read_cvat
from foveanet_ros.datasets.drawn.image_index import ImageIndex
from foveanet_ros.datasets.drawn.labelme import is_labelme, read_labelme
from foveanet_ros.datasets.drawn.shapes import DrawnFrame, explaining
from foveanet_ros.datasets.drawn.yolo import read_yolo
from foveanet_ros.datasets.listing import Files, Listing, Splits, role_among, visible_files


def drawn_splits(root: Path) -> Splits:
    layout, frames = _read_frames(root)
    names = sorted({shape.name for frame in frames for shape in frame.drawing.shapes})
    if len(names) > VOID:
        raise DataError(f"{root} has {len(names)} classes, over the limit of {VOID}.")
    by_split = defaultdict(list)
    for frame in frames:
        by_split[frame.split or role_among(Path(os.path.relpath(frame.image, root)).parent.parts)].append(frame)
    table = ClassTable.of_names(str(root), names)
    labelled = {split: own for split, own in by_split.items() if any(frame.drawing.shapes for frame in own)}
    return {split: partial(_list, root, layout, own, table) for split, own in (labelled or by_split).items()}


def _read_frames(root: Path) -> tuple[str, list[DrawnFrame]]:
    files = visible_files(root)
    index = ImageIndex(root, files)
    found: dict[str, list[DrawnFrame]] = defaultdict(list)
    for path in files:
        if path.suffix.lower() == ".xml":
            found["cvat"] += read_cvat(path, index)
        elif path.suffix.lower() == ".json":
            with explaining(path):
                document = json.loads(path.read_bytes())
            if isinstance(document, dict) and is_labelme(document):
                found["labelme"].append(read_labelme(path, document, index))
            elif isinstance(document, dict) and is_coco(path, document):
                found["coco"] += read_coco(path, document, index)
    if not (layouts := [layout for layout, frames in found.items() if frames]):
        return "yolo", read_yolo(files, index)
    return " and ".join(layouts), [frame for frames in found.values() for frame in frames]


def _list(root: Path, layout: str, frames: Sequence[DrawnFrame], table: ClassTable) -> Listing:
    labelled: dict[Path, DrawnFrame] = {}
    for frame in (frame for frame in frames if frame.drawing.shapes):
        if (first := labelled.setdefault(frame.image, frame)) is not frame:
            sources = " and ".join(map(str, dict.fromkeys([first.drawing.source, frame.drawing.source])))
            raise DataError(f"{frame.image} is labelled twice, in {sources}. Keep one, or add the image that is meant.")
    files = [
        Files(Path(os.path.relpath(image, root)).with_suffix("").as_posix(), image, frame.drawing)
        for image, frame in sorted(labelled.items())
    ]
    return Listing(layout, files, table, len(frames) - len(files))
