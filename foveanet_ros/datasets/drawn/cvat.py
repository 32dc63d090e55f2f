"""CVAT's own XML, for images and for video."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from foveanet_ros.datasets.drawn.image_index import ImageIndex
from foveanet_ros.datasets.drawn.shapes import (
    Coordinate,
    Drawing,
    DrawnFrame,
    Region,
    Shape,
    Size,
    corners,
    explaining,
    fill_polygons,
    from_runs,
    placed,
)
from foveanet_ros.datasets.listing import role_among, role_of

logger = logging.getLogger(__name__)

AREAS = "polygon", "mask", "box", "ellipse"
_ELLIPSE_CORNERS = 180
_COORDINATES = TypeAdapter(list[Coordinate])


def read_cvat(path: Path, index: ImageIndex) -> list[DrawnFrame]:
    """Nothing, if it is XML of another kind."""
    with explaining(path):
        try:
            document = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, LookupError) as error:
            raise ValueError(error) from None
        if document.tag != "annotations":
            return []
        images = [*document.iterfind("image"), *_frames_of_tracks(document)]
        if skipped := Counter(shape.tag for image in images for shape in image if shape.tag not in (*AREAS, "tag")):
            counts = ", ".join(f"{count} {kind}" for kind, count in skipped.items())
            logger.warning("%s: left out shapes that have no area (%s)", path, counts)
        return [_frame(image, path, index) for image in images]


def _frames_of_tracks(document: Element) -> list[Element]:
    """Regroups them as images. CVAT writes a track's shape for every frame, with those that it interpolated."""
    shapes: dict[tuple[str, int], list[Element]] = defaultdict(list)
    for track in document.iterfind("track"):
        for shape in track.iterfind("*[@frame]"):
            if shape.get("outside") != "1":
                shape.attrib |= {"label": _text(track, "label"), "group_id": track.get("group_id", "0")}
                shapes[track.get("subset", ""), int(_text(shape, "frame"))].append(shape)
    size = {side: document.findtext(f"meta//original_size/{side}", "0") for side in ("width", "height")}
    images = []
    for (subset, frame), members in shapes.items():
        images.append(Element("image", size, name=f"frame_{frame:06}", subset=subset))
        images[-1].extend(members)
    return images


def _frame(image: Element, path: Path, index: ImageIndex) -> DrawnFrame:
    areas = sorted((shape for shape in image if shape.tag in AREAS), key=lambda shape: int(shape.get("z_order", 0)))
    shapes = [
        Shape(_text(shape, "label").strip(), _filler(shape), int(shape.get("group_id", 0)) or None, shape.tag == "mask")
        for shape in areas
    ]
    height, width = int(image.get("height", 0)), int(image.get("width", 0))
    drawing = Drawing(path, shapes, (height, width) if height and width else None)
    split = role_of(image.get("subset", "")) or role_among([path.stem, *path.relative_to(index.root).parent.parts])
    return DrawnFrame(index.find(_text(image, "name"), path, split) if shapes else path, drawing, split)


def _filler(shape: Element) -> Callable[[Size], Region]:
    if shape.tag == "mask":
        return partial(_fill_mask, shape)
    if shape.tag == "polygon":
        pairs = _text(shape, "points").strip("; ").split(";")
        if any(pair.count(",") != 1 for pair in pairs):
            raise ValueError("a polygon's points are not pairs of x,y")
        return partial(fill_polygons, [_COORDINATES.validate_python(",".join(pairs).split(","))])
    if shape.tag == "box":
        points: NDArray[np.float64] = np.reshape(corners(*_numbers(shape, "xtl", "ytl", "xbr", "ybr")), (-1, 2))
    else:
        x, y, half_width, half_height = _numbers(shape, "cx", "cy", "rx", "ry")
        angles = np.linspace(0, 2 * math.pi, _ELLIPSE_CORNERS, endpoint=False)
        points = np.column_stack([x + half_width * np.cos(angles), y + half_height * np.sin(angles)])
    angle = math.radians(_numbers(shape, "rotation")[0] if "rotation" in shape.attrib else 0)
    clockwise = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    centre = points.mean(0)
    return partial(fill_polygons, [((points - centre) @ clockwise + centre).ravel().tolist()])


def _fill_mask(shape: Element, size: Size) -> Region:
    left, top, width, height = map(int, _numbers(shape, "left", "top", "width", "height"))
    counts = [int(count) for count in _text(shape, "rle").split(",")]
    return placed(from_runs(counts, (height, width)), left, top, size)


def _numbers(element: Element, *keys: str) -> list[float]:
    return _COORDINATES.validate_python([_text(element, key) for key in keys])


def _text(element: Element, key: str) -> str:
    if not (text := element.get(key, "")).strip():
        raise ValueError(f"a <{element.tag}> has no {key}")
    return text
