"""Judges from one frame whether a camera can see. The limits lie beyond dashcam frames of day, night and rain."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.image_circle import follow_circle
from foveanet_ros.frame import Frame, Pixels

SIDE = 320  # Frames are judged at this size, where sensor noise has averaged out.
SMALLEST_SIDE = 48  # Less holds too little detail to miss any.
LEAST_SHARPNESS = 1.6
MOST_BLOCKED = 0.375
GRID = (24, 18)
DAYLIGHT = 55  # At night, dark and blank is what most of a clear view looks like.


def blindness(frame: Frame, ego_mask: Pixels | None = None) -> str:
    """What keeps the camera from seeing, and the likely cause. Empty if nothing does."""
    rgb = _thumbnail(frame)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    darkest, low, brightest = np.percentile(grey[::4, ::4], (1, 15, 99))
    if brightest < 16:
        return "the picture is black. The lens is covered, or the exposure is too short."
    if low > 240:
        return "the picture is white. The sun or a lamp shines into it, or the exposure is too long."
    if brightest - darkest < 16:
        return "the picture has no contrast. The lens is fogged, dirty or blocked."
    if min(grey.shape) < SMALLEST_SIDE:
        return ""
    if _sharpness(grey) < LEAST_SHARPNESS:
        return "the picture is blurred. The lens is out of focus, wet or smeared."
    if _blocked_share(rgb, grey, ego_mask) > MOST_BLOCKED:
        return "much of the picture is blocked. Clean the lens, or give the vehicle's own body an `ego_mask`."
    return ""


def _thumbnail(frame: Frame) -> Pixels:
    if frame.pixels.ndim < 3 or frame.pixels.shape[2] < 3:
        frame = Frame(frame.rgb())
    scale = min(SIDE / max(frame.width, frame.height), 1)
    width, height = max(round(frame.width * scale), 1), max(round(frame.height * scale), 1)
    pixels: NDArray[Any] = frame.pixels
    if scale < 1 / 2:  # Averaging every pixel of a large frame would take milliseconds.
        pixels = cv2.resize(pixels, (2 * width, 2 * height))
    return Frame(np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)), frame.conversion).rgb()


def _sharpness(grey: NDArray[Any]) -> float:
    """How much steeper the steepest edges are than after a blur, which changes little in a blurred picture."""

    def steepest(picture: NDArray[Any]) -> float:
        slopes: NDArray[Any] = cv2.magnitude(cv2.Sobel(picture, -1, 1, 0), cv2.Sobel(picture, -1, 0, 1))
        return float(np.percentile(slopes, 99.8))

    return steepest(grey) / max(steepest(cv2.GaussianBlur(grey, (0, 0), 2)), 1)


def _blocked_share(rgb: Pixels, grey: NDArray[Any], ego_mask: Pixels | None) -> float:
    """Dirt on a lens has no detail. Nor has the sky, but that is blue or bright, where dirt is brown or dark."""
    smooth = cv2.GaussianBlur(grey, (0, 0), 0.7)
    detail = _cells(cv2.absdiff(smooth, cv2.GaussianBlur(smooth, (0, 0), 2)))
    red, green, blue = cv2.split(_cells(rgb))
    brightness: NDArray[Any] = (red + green + blue) / 3
    brown = (red > green) & (green > blue) & (red > 1.25 * blue + 5)
    brown &= (brightness > 35) & (brightness < 170)  # Darker is a road under street lamps, and brighter a low sun.
    blank = detail < np.where(brown, 1.3, 0.55)
    if blank.all() or (light := np.median(brightness[~blank])) < DAYLIGHT:
        return 0.0
    blocked = blank & (brown | ((brightness < light) & (blue < red + 8)))
    if ego_mask is not None:
        blocked &= cv2.resize(ego_mask, GRID, interpolation=cv2.INTER_NEAREST_EXACT) == 0
    if circle := follow_circle(Frame(rgb)):  # A fisheye's corners are black by design.
        blocked = blocked[_cells(circle.outside(rgb.shape[1], rgb.shape[0])) < 128]
    return float(blocked.mean())


def _cells(picture: NDArray[Any]) -> NDArray[Any]:
    return cv2.resize(picture.astype(np.float32), GRID, interpolation=cv2.INTER_AREA)
