"""Renders one frame of the drive, with its ground truth."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Pixels, check_size
from foveanet_ros.sample.raster import Canvas, Label
from foveanet_ros.sample.street import KERBS, LANE, PAVED, SIGHT, SPEED, Street, centre, slope

FRAME_RATE = 15.0
CAMERA_HEIGHT = 1.4
_ZENITH, _HAZE = np.array((128, 168, 222), np.float32), np.array((222, 230, 238), np.float32)
_street = lru_cache(maxsize=2)(Street)


@dataclass(frozen=True)
class Shot:
    image: Pixels  # RGB.
    labels: Pixels  # Values of `Label`.
    instances: NDArray[np.uint16]  # One number for each road user in this frame, and 0 elsewhere.
    depth: NDArray[np.float32]  # Metres along the camera's axis; infinite for the sky.
    vanishing_point: tuple[float, float]  # Of the road 60 m ahead, in pixels (x, y).
    intrinsics: NDArray[np.float64]  # The 3×3 matrix K of a level camera without distortion.


def render(index: int = 0, width: int = 960, height: int = 720, seed: int = 0) -> Shot:
    """Frame `index` of an endless drive, at `FRAME_RATE` frames a second. Each seed is another street."""
    check_size(width, height)
    street, time = _street(seed), index / FRAME_RATE
    here, focal = SPEED * time, 0.95 * (width * height) ** 0.5
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2 + 0.25], [0, 0, 1]])
    pose = _pose(LANE, here)
    pose[1, 3] = CAMERA_HEIGHT
    projection = intrinsics @ np.diag([1, -1, 1]) @ np.linalg.inv(pose)[:3]

    canvas = _backdrop(street, intrinsics, pose, width, height)
    things = sorted(street.things(time), key=lambda thing: -thing.z - thing.length)
    for number, thing in enumerate(things, 1):
        placed = projection @ _pose(thing.offset, thing.z, thing.length)
        for panel in thing.panels:
            canvas.draw(panel, placed, number if thing.road_user else 0)

    depth = np.divide(1, canvas.nearness, out=np.full_like(canvas.nearness, np.inf), where=canvas.nearness > 0)
    x, y, w = projection @ (slope(here + 60), 0, 1, 0)
    return Shot(_develop(canvas), canvas.labels, canvas.instances, depth, (x / w, y / w), intrinsics)


def _pose(offset: float, z: float, length: float = 1.0) -> NDArray[np.float64]:
    """From a thing's own coordinates to the world's, turned to follow the street for `length` metres."""
    heading = np.arctan2(centre(z + length) - centre(z), length)
    cos, sin = np.cos(heading), np.sin(heading)
    return np.array([[cos, 0, sin, centre(z) + offset], [0, 1, 0, 0], [-sin, 0, cos, z], [0, 0, 0, 1]])


def _backdrop(
    street: Street, intrinsics: NDArray[np.float64], pose: NDArray[np.float64], width: int, height: int
) -> Canvas:
    """The sky and the ground, from one ray for each pixel."""
    (focal, _, middle), (_, _, horizon) = intrinsics[:2].tolist()
    right = (np.arange(width, dtype=np.float32) - middle) / focal
    down = (np.arange(height, dtype=np.float32)[:, None] - horizon) / focal
    sky_rows = int(horizon) + 1
    nearness = (down / CAMERA_HEIGHT).clip(0).repeat(width, 1)
    image, labels = np.empty((height, width, 3), np.uint8), np.full((height, width), Label.SKY, np.uint8)
    (cos, _, sin, x), (_, _, _, z) = pose[::2].tolist()

    elevation = np.linspace(1, 0, len(street.clouds), dtype=np.float32)[:, None]
    cover = (0.55 * street.clouds * elevation**0.5 + 1 - 1.5 * elevation**0.7).clip(0, 1.15)[..., None]
    sky = (_ZENITH + (_HAZE - _ZENITH) * cover).clip(0, 255).astype(np.uint8)
    to_sky = np.array([[160 / focal, 0, 256 + 160 * (sin - middle / focal)], [0, 96 / sky_rows, -0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image[:sky_rows] = cv2.warpAffine(sky, to_sky, (width, sky_rows), flags=flags, borderMode=cv2.BORDER_REFLECT)

    if sky_rows < height:
        depth = 1 / nearness[sky_rows:]
        along = z + depth * (cos - sin * right)
        offset = (x + depth * (sin + cos * right) - centre(along)).astype(np.float32)
        labels[sky_rows:] = np.where((offset > KERBS[0]) & (offset < KERBS[1]), Label.ROAD, Label.SIDEWALK)
        across, along = (offset / (2 * PAVED) + 0.5).clip(0.01, 0.99), along / (2 * PAVED) % 1
        for band in np.array_split(np.arange(len(depth)), min(24, len(depth))):  # Farther rows need coarser paving.
            rows, distance = np.s_[band[0] : band[-1] + 1], float(depth[band[len(band) // 2], 0])
            span = 2 * PAVED * focal / distance
            texels = street.paving.reduced(span, span * CAMERA_HEIGHT / distance)
            u, v = across[rows] * texels.shape[1] - 0.5, along[rows] * len(texels) - 0.5
            image[sky_rows:][rows] = cv2.remap(texels, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)[..., :3]
    return Canvas(image, labels, np.zeros((height, width), np.uint16), nearness)


def _develop(canvas: Canvas) -> Pixels:
    """Adds the haze of distance and the softness of a lens."""
    haze = (canvas.nearness > 0) / (1 + 2.5 * SIGHT * canvas.nearness)
    air = cv2.repeat(np.tile(_HAZE.astype(np.uint8), (1, haze.shape[1], 1)), len(haze), 1)
    return np.asarray(cv2.GaussianBlur(cv2.blendLinear(canvas.image, air, 1 - haze, haze), (3, 3), 0.55), np.uint8)
