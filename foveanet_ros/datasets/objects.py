"""The road users in a frame, from whichever labels it has: boxes, instances, or only classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.datasets.reader import Boxes, Sample
from foveanet_ros.manifest import SemanticClass

STRIDE = 4
SMALL_HEIGHT = 24  # Pixels, under which a road user counts as far away.


@dataclass(frozen=True)
class Objects:
    boxes: Boxes
    areas: NDArray[np.float32]  # In pixels.
    owners: NDArray[np.uint16]  # For one pixel in STRIDE: 1 + the row of the object that it shows, or 0.


def find_objects(sample: Sample, classes: Sequence[SemanticClass]) -> Objects:
    if sample.boxes is not None and sample.instances is None:
        is_road_user = [classes[int(class_id)].road_user for class_id in sample.boxes[:, 0]]
        return _from_boxes(sample.boxes[np.array(is_road_user, bool)], sample.image.shape[:2])
    owners = np.zeros(sample.image.shape[:2], np.uint16)
    boxes, areas = [], []
    for class_id, y, x in road_user_pixels(sample, classes):
        boxes.append([class_id, x.min(), y.min(), x.max() + 1, y.max() + 1])
        areas.append(len(x))
        owners[y, x] = len(boxes)
    return Objects(np.array(boxes, np.float32).reshape(-1, 5), np.array(areas, np.float32), _thin(owners))


def road_user_pixels(
    sample: Sample, classes: Sequence[SemanticClass]
) -> Iterator[tuple[int, NDArray[np.intp], NDArray[np.intp]]]:
    """Each instance's class, rows and columns. Where there are no instances, connected regions stand in."""
    for class_id, entry in enumerate(classes):
        if sample.labels is None or not entry.road_user:
            continue
        inside = sample.labels == class_id
        numbers = cv2.connectedComponents(inside.view(np.uint8))[1] if sample.instances is None else sample.instances
        rows, columns = np.nonzero(inside & (numbers > 0))
        owners = numbers[rows, columns]
        for own in (owners == number for number in np.unique(owners)):
            yield class_id, rows[own], columns[own]


def _from_boxes(boxes: Boxes, size: tuple[int, ...]) -> Objects:
    areas = np.maximum((boxes[:, 3:] - boxes[:, 1:3]).prod(1), 1)
    owners = np.zeros(size, np.uint16)
    for row in np.argsort(-areas):  # A small box inside a large one stays visible.
        left, top, right, bottom = boxes[row, 1:].round().astype(int)
        owners[top:bottom, left:right] = row + 1
    return Objects(boxes, areas, _thin(owners))


def _thin(owners: NDArray[np.uint16]) -> NDArray[np.uint16]:
    return owners[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE].copy()
