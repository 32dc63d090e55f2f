"""The road users in a frame, from whichever labels it has: boxes, instances, or only classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.manifest import SemanticClass
from foveanet_ros.training.datasets import Boxes, Sample

STRIDE = 4


@dataclass(frozen=True)
class Objects:
    boxes: Boxes
    areas: NDArray[np.float32]  # In pixels.
    owners: NDArray[np.uint16]  # For one pixel in STRIDE: 1 + the row of the object that it shows, or 0.


def find_objects(sample: Sample, classes: Sequence[SemanticClass]) -> Objects:
    road_users = [n for n, entry in enumerate(classes) if entry.road_user]
    if sample.boxes is not None and sample.instances is None:
        return _from_boxes(sample.boxes[np.isin(sample.boxes[:, 0], road_users)], sample.image.shape[:2])
    owners = np.zeros(sample.image.shape[:2], np.uint16)
    boxes, areas = [], []
    for class_id in road_users if sample.labels is not None else ():
        inside = sample.labels == class_id
        numbers = sample.instances
        if numbers is None:
            numbers = np.asarray(cv2.connectedComponents(inside.view(np.uint8))[1], np.int32)
        rows, columns = np.nonzero(inside & (numbers > 0))
        numbers = numbers[rows, columns]
        for number in np.unique(numbers):
            y, x = rows[numbers == number], columns[numbers == number]
            boxes.append([class_id, x.min(), y.min(), x.max() + 1, y.max() + 1])
            areas.append(len(x))
            owners[y, x] = len(boxes)
    return Objects(np.array(boxes, np.float32).reshape(-1, 5), np.array(areas, np.float32), _thin(owners))


def _from_boxes(boxes: Boxes, size: tuple[int, ...]) -> Objects:
    areas = np.maximum((boxes[:, 3:] - boxes[:, 1:3]).prod(1), 1)
    owners = np.zeros(size, np.uint16)
    for row in np.argsort(-areas):  # A small box inside a large one stays visible.
        left, top, right, bottom = boxes[row, 1:].round().astype(int)
        owners[top:bottom, left:right] = row + 1
    return Objects(boxes, areas, _thin(owners))


def _thin(owners: NDArray[np.uint16]) -> NDArray[np.uint16]:
    return owners[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE].copy()
