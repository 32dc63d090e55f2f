"""Gives lidar points the class of the pixel that shows them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import CameraModel
from foveanet_ros.frame import Pixels
from foveanet_ros.ground.classes import PERSON, is_thing
from foveanet_ros.ground.polar import find_pixels
from foveanet_ros.result import IGNORED

# A lidar sees past edges that the camera does not, and a mask spills over them. So a point takes no label from a
# pixel with a much nearer thing beside it.
BLOCK_ANGLE = 0.01  # Radians across one block of the depth buffer.
_BESIDE = np.ones((5, 5), np.uint8)
_LEVELS_PER_METRE = 100
# How much farther than that thing a point may be: metres, and a share of the distance. Walls slant away; people don't.
_SLACK = (1.0, 0.15)
_PERSON_SLACK = (0.5, 0.03)


def label_points(
    points: NDArray[np.float32], camera: CameraModel, mask: Pixels, confidence: Pixels | None, roles: Pixels
) -> tuple[Pixels, Pixels]:
    """The class and confidence of each row of points in the optical frame; `IGNORED` and 0 for those not in sight."""
    class_ids, confidences = np.full(len(points), IGNORED, np.uint8), np.zeros(len(points), np.uint8)
    chosen = np.flatnonzero(points[:, 2] > 0)
    ahead = points.T.take(chosen, axis=1)
    columns, rows, in_frame = find_pixels(camera, ahead.T)
    inside = np.flatnonzero(in_frame)
    chosen, (x, y, z) = chosen[inside], ahead.take(inside, axis=1)
    columns, rows = columns[inside].astype(np.int32), rows[inside].astype(np.int32)

    places = rows * mask.shape[1] + columns
    found = mask.take(places)
    side = max(round(BLOCK_ANGLE * camera.focal_length), 1)
    shape = mask.shape[0] // side + 1, mask.shape[1] // side + 1
    blocks = rows // side * shape[1] + columns // side
    visible = (found != IGNORED) & ~_is_hidden(np.sqrt(x * x + y * y + z * z), roles.take(found), blocks, shape)

    class_ids[chosen] = np.where(visible, found, IGNORED)
    confidences[chosen] = np.where(visible, 255 if confidence is None else confidence.take(places), 0)
    return class_ids, confidences


def _is_hidden(
    distances: NDArray[np.float32], roles: Pixels, blocks: NDArray[np.int32], shape: tuple[int, int]
) -> NDArray[np.bool_]:
    things = np.flatnonzero(is_thing(roles))
    # `np.minimum.at` is slow before NumPy 1.25. Sorting 16 bits is quick, and the last to be written stays.
    levels = np.minimum(distances[things] * _LEVELS_PER_METRE, 65535).astype(np.uint16)
    farthest_first = things[np.argsort(~levels, kind="stable")]
    nearest = np.full(shape, np.inf, np.float32)
    nearest.reshape(-1)[blocks[farthest_first]] = distances[farthest_first]
    beside = cv2.erode(nearest, _BESIDE).take(blocks)

    people = np.flatnonzero(roles == PERSON)
    limits = beside + _SLACK[0] + _SLACK[1] * distances
    limits[people] = beside[people] + _PERSON_SLACK[0] + _PERSON_SLACK[1] * distances[people]
    return np.asarray(distances > limits)
