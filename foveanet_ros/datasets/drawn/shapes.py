"""One frame's shapes, and how they become a mask."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from pydantic import Field, ValidationError

from foveanet_ros.datasets.classes import VOID, DataError
from foveanet_ros.errors import FrameError, describe
from foveanet_ros.frame import MAX_SIDE, Pixels, check_size

Size = tuple[int, int]  # Height, width.
Region = NDArray[np.bool_]
Coordinate = Annotated[float, Field(ge=-4 * MAX_SIDE, le=4 * MAX_SIDE)]  # Shapes may reach past the frame.


@dataclass(frozen=True)
class Shape:
    name: str
    fill: Callable[[Size], Region]
    group: Hashable = None  # Shapes of one class and group are one object.
    is_crowd: bool = False  # Each connected region is an object.


@dataclass(frozen=True)
class Drawing:
    source: Path
    shapes: Sequence[Shape]  # The topmost last, if `is_ordered`.
    size: Size | None = None  # Of the picture that they were drawn on.
    is_ordered: bool = True  # Otherwise a smaller shape lies on a larger one, as a car on a road.
    embedded: Callable[[], bytes] | None = None  # The image, where `source` holds it.

    def paint(self, names: Sequence[str], size: Size) -> tuple[Pixels, NDArray[np.int32]]:
        """Each pixel's position in `names`, or VOID; and the number of its object."""
        with explaining(self.source):
            check_size(size[1], size[0])
            layers = [(shape, *_cropped(shape.fill(size))) for shape in self.shapes]
        if not self.is_ordered:
            layers.sort(key=lambda layer: -np.count_nonzero(layer[2]))
        positions, instances = np.full(size, VOID, np.uint8), np.zeros(size, np.int32)
        numbers: dict[Hashable, int] = {}
        count = 0
        for shape, window, region in layers:
            positions[window][region] = names.index(shape.name)
            if shape.is_crowd and shape.group is None and region.size:
                found, parts = cv2.connectedComponents(region.view(np.uint8))
                instances[window][region] = parts[region] + count
                count += found
            else:
                count += 1
                number = count if shape.group is None else numbers.setdefault((shape.name, shape.group), count)
                instances[window][region] = number
        return positions, instances


@dataclass(frozen=True)
class DrawnFrame:
    image: Path
    drawing: Drawing
    split: str = ""  # If the file says; otherwise the image's folders do.


@contextmanager
def explaining(source: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError, RecursionError, FrameError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else str(error)
        raise DataError(f"{source} cannot be read as labels: {cause[:300].rstrip('.')}. Export it again.") from None


def fill_polygons(outlines: Sequence[Sequence[float]], size: Size) -> Region:
    """As COCO and CVAT fill them. Each is x, y, x, y and so on, from the frame's corner."""
    if any(len(outline) % 2 for outline in outlines):
        raise ValueError("a polygon has an odd number of coordinates")
    if not (areas := [list(outline) for outline in outlines if len(outline) >= 6]):
        return np.zeros(size, bool)
    return decode_coco(coco_mask.merge(coco_mask.frPyObjects(areas, *size)))


def decode_coco(runs: Any) -> Region:
    region = coco_mask.decode(runs)
    if np.count_nonzero(region) != coco_mask.area(runs):
        raise ValueError("a mask's run lengths do not add up to its size")
    return np.asarray(region > 0)


def corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def from_runs(counts: Sequence[int], size: Size) -> Region:
    """Row by row, beginning with a run that is outside."""
    check_size(size[1], size[0])
    if sum(counts) != size[0] * size[1] or min(counts) < 0:
        raise ValueError("a mask's run lengths do not add up to its size")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size)


def placed(patch: Region, left: int, top: int, size: Size) -> Region:
    region = np.zeros(size, bool)
    patch = patch[max(0, -top) :, max(0, -left) :]
    window = region[max(0, top) :, max(0, left) :][: len(patch), : patch.shape[1]]
    window[:] = patch[: len(window), : window.shape[1]]
    return region


def _cropped(region: Region) -> tuple[tuple[slice, slice], Region]:
    """Hundreds of shapes would not fit in memory at the frame's size."""
    rows, columns = np.flatnonzero(region.any(1)), np.flatnonzero(region.any(0))
    window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else np.s_[:0, :0]
    return window, region[window].copy()
