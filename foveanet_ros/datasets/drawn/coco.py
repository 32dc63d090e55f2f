"""COCO's JSON: polygons, and run lengths whether packed or not."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.datasets.drawn.image_index import ImageIndex
from foveanet_ros.datasets.drawn.shapes import (
    Coordinate,
    Drawing,
    DrawnFrame,
    Region,
    Shape,
    Size,
    corners,
    decode_coco,
    explaining,
    fill_polygons,
    from_runs,
)
from foveanet_ros.datasets.listing import role_among

OTHER_TASKS = "captions_", "person_keypoints_", "panoptic_", "image_info_", "labels_"


class CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class CocoCategory(BaseModel):
    id: int | str
    name: str


class CocoRuns(BaseModel):
    size: tuple[int, int]
    counts: list[int] | str


class CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str
    segmentation: CocoRuns | list[list[Coordinate]] | list[Coordinate] | None = None
    bbox: list[Coordinate] | None = None
    iscrowd: bool | None = False


class CocoFile(BaseModel):
    images: list[CocoImage]
    categories: list[CocoCategory]
    annotations: list[CocoAnnotation]


def is_coco(path: Path, document: dict[str, Any]) -> bool:
    return {"images", "annotations"} <= document.keys() and not path.name.startswith(OTHER_TASKS)


def read_coco(path: Path, document: dict[str, Any], index: ImageIndex) -> list[DrawnFrame]:
    with explaining(path):
        coco = CocoFile.model_validate(document)
        names = {str(category.id): category.name.strip() for category in coco.categories}
        shapes: dict[str, list[Shape]] = {str(image.id): [] for image in coco.images}
        if len(names) < len(coco.categories) or len(shapes) < len(coco.images):
            raise ValueError("two images or two categories have one id")
        for entry in coco.annotations:
            image, category = str(entry.image_id), str(entry.category_id)
            if image not in shapes or category not in names:
                raise ValueError(f"an annotation has image {image} and category {category}, and one is not listed")
            shapes[image].append(Shape(names[category], partial(_fill, entry), is_crowd=bool(entry.iscrowd)))
    if coco.annotations and not any(entry.segmentation for entry in coco.annotations):
        raise DataError(f"{path} holds only boxes, which do not mark pixels. Export polygons or masks.")
    split = role_among([*re.split(r"[_.\- ]", path.stem), *path.relative_to(index.root).parent.parts])
    frames = []
    for picture in coco.images:
        size = (picture.height, picture.width) if picture.height and picture.width else None
        drawing = Drawing(path, shapes[str(picture.id)], size, is_ordered=False)
        frames.append(
            DrawnFrame(index.find(picture.file_name, path, split) if drawing.shapes else path, drawing, split)
        )
    return frames


def _fill(entry: CocoAnnotation, size: Size) -> Region:
    outline: Any = entry.segmentation
    if isinstance(outline, CocoRuns):
        if outline.size != size:
            raise ValueError(f"a mask of image {entry.image_id} is {outline.size[1]}x{outline.size[0]}, unlike it")
        if isinstance(outline.counts, str):
            return decode_coco({"size": list(size), "counts": outline.counts})
        return from_runs(outline.counts, (size[1], size[0])).T  # COCO counts down the columns.
    if outline:
        return fill_polygons(outline if isinstance(outline[0], list) else [outline], size)
    if not entry.bbox:
        return fill_polygons([], size)
    left, top, width, height = entry.bbox  # CVAT writes a rectangle so.
    return fill_polygons([corners(left, top, left + width, top + height)], size)
