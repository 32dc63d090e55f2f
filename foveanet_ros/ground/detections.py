"""Road users and obstacles, and where they stand. All of it works on upright masks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.frame import Pixels
from foveanet_ros.ground.classes import LETHAL, is_detected
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.result import Box

ANGLE_ERROR = math.radians(0.5)  # Of a line of sight, from the vehicle's pitching and the mount.
MIN_DEPRESSION = math.radians(1.0)  # Flatter than this, a distance is a guess.
MIN_PATCH = 1e-4  # Of the frame. Smaller ones are specks.
MAX_GROWTH = 0.5  # Of a box's height, down to the feet.
MIN_GROUND_BELOW = 0.2  # Of a box's width. With less, something nearer hides the feet.


@dataclass(frozen=True, eq=False)
class Detection:
    box: Box  # In camera pixels, down to the feet.
    position: tuple[float, float] | None = None  # The x and y of its feet in the base frame, if they are in sight.
    covariance: NDArray[np.float64] | None = None  # Of that position, 2×2.


def find_objects(
    mask: Pixels, confidence: Pixels | None, boxes: Sequence[Box] | None, classes: Sequence[SemanticClass]
) -> list[Box]:
    """The detector's boxes, and a box around each patch of the classes that no detector covers. The best first."""
    found = [_down_to_feet(box, mask, classes) for box in boxes or ()]
    for class_id, entry in enumerate(classes):
        if is_detected(entry) and (boxes is None or not entry.road_user):
            found += _patches(mask, confidence, class_id)
    return sorted(found, key=lambda box: -box.score)


def stands_in_sight(box: Box, mask: Pixels, roles: Pixels) -> bool:
    bottom = math.ceil(box.y + box.height)
    below = mask[bottom : bottom + 2 + int(box.height / 10), int(box.x) : math.ceil(box.x + box.width)]
    return bool(below.size) and (roles[below] <= LETHAL).any(axis=0).mean() >= MIN_GROUND_BELOW


def placed(box: Box, feet: tuple[float, float], camera: CameraModel, pose: Pose) -> Detection:
    """`feet` is a pixel of the camera's own frame."""
    eye = pose.rotation @ camera.centre + pose.translation
    ray = pose.rotation @ camera.rays([feet])[0]
    level = math.hypot(ray[0], ray[1])
    if not (eye[2] > 0 and level > 0 and math.atan2(-ray[2], level) >= MIN_DEPRESSION):
        return Detection(box)
    height, distance = eye[2], eye[2] * level / -ray[2]
    along = ray[:2] / level
    across = np.array([-along[1], along[0]])
    slant = math.hypot(distance, height)
    covariance = np.outer(along, along) * (slant**2 / height) ** 2 + np.outer(across, across) * slant**2
    x, y = (eye[:2] + distance * along).tolist()
    return Detection(box, (x, y), covariance * ANGLE_ERROR**2)


def _down_to_feet(box: Box, mask: Pixels, classes: Sequence[SemanticClass]) -> Box:
    """A detector's box often ends at the knees."""
    alike = [number for number, entry in enumerate(classes) if entry.category == classes[box.class_id].category]
    bottom = int(box.y + box.height)
    below = mask[bottom : bottom + int(MAX_GROWTH * box.height) + 1, int(box.x) : math.ceil(box.x + box.width)]
    goes_on = np.isin(below, alike).any(axis=1)
    if goes_on.all():  # Into another one in front, or out of the frame.
        reaches_edge = bottom + len(below) == len(mask)
        return replace(box, height=len(mask) - box.y) if reaches_edge else box
    return replace(box, height=max(box.height, bottom + int(goes_on.argmin()) - box.y))


def _patches(mask: Pixels, confidence: Pixels | None, class_id: int) -> Iterator[Box]:
    shown = (mask == class_id).view(np.uint8)
    for outline in cv2.findContours(shown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        window = np.s_[y : y + height, x : x + width]
        if cv2.countNonZero(shown[window]) >= MIN_PATCH * mask.size:
            score = 1.0 if confidence is None else cv2.mean(confidence[window], shown[window])[0] / 255
            yield Box(float(x), float(y), float(width), float(height), score, class_id)
