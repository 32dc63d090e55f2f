"""Finds the black corners around a fisheye's picture. No calibration says where they begin."""

from typing import NamedTuple

import cv2
import numpy as np

from foveanet_ros.frame import Frame, Pixels

BLACK = 24  # At most, in every channel.
_SIDE = 256  # Of the thumbnail that is searched.
_RIM = 2.0  # Thumbnail pixels over which the picture fades out.
_MIN_LIT_RIM = 0.7  # A night scene is dark in the corners too, but its edge is no circle.


class ImageCircle(NamedTuple):
    """In the frame's pixels."""

    x: float
    y: float
    radius: float

    def outside(self, width: int, height: int) -> Pixels:
        """255 in the black corners."""
        corners = np.full((height, width), 255, np.uint8)
        cv2.circle(corners, (round(self.x), round(self.y)), round(self.radius), (0,), cv2.FILLED)
        return corners


def follow_circle(frame: Frame, known: ImageCircle | None = None) -> ImageCircle | None:
    """Keeps a known circle through darkness and lens flare, and costs nothing where the corners are lit."""
    pixels, bottom = np.atleast_3d(frame.pixels), frame.height - 1
    has_colors = pixels.shape[2] >= 3
    corners = pixels[[0, 0, bottom, bottom], [0, -1, 0, -1], :3].tolist()
    brightness = max if has_colors else min  # In the dark, chroma is far above luma.
    lit = sum(brightness(corner) > BLACK for corner in corners)
    if known:
        return known if lit < 3 else None
    return None if lit else _find_circle(pixels if has_colors else frame.rgb())


def _find_circle(rgb: Pixels) -> ImageCircle | None:
    step = max(rgb.shape) // _SIDE + 1
    red, green, blue = cv2.split(np.ascontiguousarray(rgb[::step, ::step, :3]))
    lit = cv2.medianBlur((cv2.max(cv2.max(red, green), blue) > BLACK).view(np.uint8), 3)
    outlines = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return None
    (x, y), radius = cv2.minEnclosingCircle(np.concatenate(outlines))
    height, width = lit.shape
    if radius < 0.4 * min(width, height) or abs(x / width - 0.5) > 0.1 or abs(y / height - 0.5) > 0.1:
        return None

    angles = np.radians(np.arange(360))
    columns = np.round(x + (radius - _RIM) * np.cos(angles)).astype(int)
    rows = np.round(y + (radius - _RIM) * np.sin(angles)).astype(int)
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    if inside.sum() < 12 or lit[rows[inside], columns[inside]].mean() < _MIN_LIT_RIM:
        return None
    return ImageCircle(x * step, y * step, (radius - _RIM / 2) * step)
