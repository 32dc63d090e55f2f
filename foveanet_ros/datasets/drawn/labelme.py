"""Labelme's JSON, one file for each image. Shapes are filled as Labelme's own converters fill them."""

import base64
import io
import json
import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field

from foveanet_ros.datasets.drawn.image_index import ImageIndex
from foveanet_ros.datasets.drawn.shapes import Coordinate, Drawing, DrawnFrame, Region, Shape, Size, explaining, placed
from foveanet_ros.datasets.listing import role_among
from foveanet_ros.frame import check_size

LINE_WIDTH = 10
POINT_RADIUS = 5

Outlines = Literal["polygon", "oriented_rectangle", "rotation", "rectangle", "circle"]


class LabelmeShape(BaseModel):
    label: str = Field(pattern=r"\S")
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1)
    shape_type: Literal[Outlines, "mask", "line", "linestrip", "point", "points"] | None = None
    group_id: int | None = None
    mask: str | None = None


class LabelmeFile(BaseModel):
    shapes: list[LabelmeShape]
    image_path: str = Field(alias="imagePath")
    height: int | None = Field(default=None, alias="imageHeight")
    width: int | None = Field(default=None, alias="imageWidth")


def is_labelme(document: dict[str, Any]) -> bool:
    return "shapes" in document


def read_labelme(path: Path, document: dict[str, Any], index: ImageIndex) -> DrawnFrame:
    with explaining(path):
        file = LabelmeFile.model_validate(document)
    shapes = [Shape(shape.label.strip(), partial(_fill, shape), shape.group_id) for shape in file.shapes]
    size = (file.height, file.width) if file.height and file.width else None
    split = role_among(path.relative_to(index.root).parent.parts)
    image = index.beside(file.image_path, path)
    if not shapes or (image is None and document.get("imageData")):
        return DrawnFrame(path, Drawing(path, shapes, size, embedded=partial(_embedded_image, path)), split)
    return DrawnFrame(image or index.find(file.image_path, path, split), Drawing(path, shapes, size), split)


def _embedded_image(path: Path) -> bytes:
    """Read again when needed, so that a large data set's images are not all in memory."""
    with explaining(path):
        return base64.b64decode(json.loads(path.read_bytes())["imageData"])


def _fill(shape: LabelmeShape, size: Size) -> Region:
    points, kind = shape.points, shape.shape_type
    xs, ys = zip(*points, strict=True)
    if kind == "mask":
        return placed(_decode_patch(shape.mask or ""), int(min(xs)), int(min(ys)), size)
    canvas = Image.new("1", size[::-1])
    pen = ImageDraw.Draw(canvas)
    if kind == "rectangle":  # From either corner, and in some forks with all four.
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=1)
    elif kind == "circle":
        centre, rim = points
        pen.ellipse(_around(centre, math.dist(centre, rim)), fill=1, outline=1)
    elif kind in ("point", "points"):
        for point in points:
            pen.ellipse(_around(point, POINT_RADIUS), fill=1, outline=1)
    elif kind in ("line", "linestrip"):
        pen.line(points, fill=1, width=LINE_WIDTH)
    elif len(points) > 2:
        pen.polygon(points, fill=1, outline=1)
    return np.asarray(canvas.convert("L")) > 0


def _around(centre: tuple[float, float], radius: float) -> tuple[float, float, float, float]:
    return centre[0] - radius, centre[1] - radius, centre[0] + radius, centre[1] + radius


def _decode_patch(text: str) -> Region:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text))) as patch:
            check_size(*patch.size)
            return np.asarray(patch.convert("L")) > 0
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("a shape's mask is no PNG") from None
