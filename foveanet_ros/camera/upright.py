"""Stands a turned camera's frames upright for the model, and turns what it finds back.

A rotation is the degrees by which a frame must be turned clockwise, which is also how its camera is rolled.
"""

import math
from dataclasses import replace
from typing import Any, Literal, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import Pose
from foveanet_ros.frame import Frame
from foveanet_ros.result import Box, Fovea

Rotation = Literal[0, 90, 180, 270]
ROTATIONS: tuple[Rotation, ...] = (0, 90, 180, 270)
Window = TypeVar("Window", Box, Fovea)

_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
# A camera that looks straight down has no up. One that seems to look up was given a frame that is not optical.
_PITCHES = (-20.0, 75.0)


def rotation_of(pose: Pose) -> Rotation:
    """The nearest to the roll of an optical frame."""
    right, down, ahead = pose.rotation[2]  # The vehicle's up, in the optical frame.
    if not _PITCHES[0] <= -math.degrees(math.asin(np.clip(ahead, -1, 1))) <= _PITCHES[1]:
        return 0
    return ROTATIONS[round(math.degrees(math.atan2(-right, -down)) / 90) % 4]


def turned_size(size: tuple[int, int], rotation: int) -> tuple[int, int]:
    width, height = size
    return (height, width) if rotation % 180 else (width, height)


def turn_image(image: NDArray[Any], rotation: int) -> NDArray[Any]:
    """Any multiple of 90, so a negative rotation turns it back."""
    return cv2.rotate(image, _CODES[rotation % 360]) if rotation % 360 else image


def turn_point(x: float, y: float, size: tuple[int, int], rotation: int) -> tuple[float, float]:
    """Where a point of a frame of this size goes. Coordinates count from the frame's edges."""
    width, height = size
    return {0: (x, y), 90: (height - y, x), 180: (width - x, height - y), 270: (y, width - x)}[rotation % 360]


def turn_window(window: Window, size: tuple[int, int], rotation: int) -> Window:
    """Where a window in a frame of this size goes."""
    if not rotation % 360:
        return window
    first = turn_point(window.x, window.y, size, rotation)
    last = turn_point(window.x + window.width, window.y + window.height, size, rotation)
    width, height = (window.height, window.width) if rotation % 180 else (window.width, window.height)
    place: dict[str, Any] = {"x": min(first[0], last[0]), "y": min(first[1], last[1])}
    return replace(window, **place, width=width, height=height)


def turn_frame(frame: Frame, rotation: int) -> Frame:
    return Frame(turn_image(frame.rgb(), rotation)) if rotation % 360 else frame


def turn_output(value: Any, size: tuple[int, int], rotation: int) -> Any:
    """A field of the `Result` for a frame of this size: a picture, a window or several."""
    if isinstance(value, np.ndarray):
        return turn_image(value, rotation)
    if isinstance(value, tuple):
        return tuple(turn_window(window, size, rotation) for window in value)
    return turn_window(value, size, rotation)
