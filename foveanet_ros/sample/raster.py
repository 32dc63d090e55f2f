"""Draws flat, textured panels in true perspective. In the world x is right, y is up and z is ahead."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Pixels
from foveanet_ros.sample.paint import Texture

Vector = tuple[float, float, float]
NEAR = 0.5  # Metres; nothing closer is drawn.


class Label(IntEnum):
    """The shipped model's classes."""

    SKY = 0
    BUILDING = 1
    POLE = 2
    ROAD = 3
    SIDEWALK = 4
    VEGETATION = 5
    SIGN = 6
    FENCE = 7
    VEHICLE = 8
    PEDESTRIAN = 9
    CYCLIST = 10
    OBSTACLE = 11


@dataclass(frozen=True)
class Panel:
    """A parallelogram: the texture's lower left corner, its lower edge and its left edge."""

    texture: Texture
    label: Label | None  # None for a shadow.
    corner: Vector
    across: Vector
    up: Vector


def upright(texture: Texture, label: Label, x: float = 0, y: float = 0, z: float = 0) -> Panel:
    """Faces the traffic, with the middle of its foot at the given point."""
    return Panel(texture, label, (x - texture.width / 2, y, z), (texture.width, 0, 0), (0, texture.height, 0))


def lengthwise(texture: Texture, label: Label, x: float = 0) -> Panel:
    """Stands along the street."""
    return Panel(texture, label, (x, 0, 0), (0, 0, texture.width), (0, texture.height, 0))


@dataclass
class Canvas:
    image: Pixels
    labels: Pixels
    instances: NDArray[np.uint16]
    nearness: NDArray[np.float32]  # One over the depth.

    def draw(self, panel: Panel, projection: NDArray[np.float64], instance: int) -> None:
        """`projection` is the 3×4 camera matrix from the panel's own coordinates to pixels."""
        up = projection[:, :3] @ panel.up
        plane = np.column_stack([projection[:, :3] @ panel.across, -up, projection @ (*panel.corner, 1) + up])
        outline = _visible_outline(plane)
        if not len(outline) or abs(np.linalg.det(plane)) < 1e-6:
            return
        limit = self.labels.shape[::-1]
        left, top = np.clip(outline.min(0), 0, limit).astype(int).tolist()
        right, bottom = np.clip(outline.max(0) + 2, 0, limit).astype(int).tolist()
        if left >= right or top >= bottom:
            return

        texels = panel.texture.reduced(*np.ptp(outline, axis=0))
        rows, columns = texels.shape[:2]
        to_texels = np.array([[columns, 0, -0.5], [0, rows, -0.5], [0, 0, 1]])
        inverse = to_texels @ np.linalg.inv(plane) @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
        size = right - left, bottom - top
        if rows == columns == 1:  # OpenCV 4.5.4 cannot warp one pixel. All around it is transparent anyway.
            texels = np.vstack([texels, np.zeros_like(texels)])
        warped = cv2.warpPerspective(texels, inverse, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        a, b, c = inverse[2].tolist()
        nearness = a * np.arange(size[0], dtype=np.float32) + (b * np.arange(size[1], dtype=np.float32) + c)[:, None]

        window = np.s_[top:bottom, left:right]
        in_front = (nearness > self.nearness[window]).view(np.uint8)
        alpha = warped[..., 3]
        # Filtering against the transparent black around a shape has already multiplied its colours by alpha.
        behind = cv2.multiply(self.image[window], cv2.cvtColor(255 - alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)
        cv2.add(behind, cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB), self.image[window], in_front)
        if panel.label is not None:
            covered = (in_front & (alpha > 127)).view(bool)
            np.copyto(self.labels[window], np.uint8(panel.label), where=covered)
            np.copyto(self.instances[window], np.uint16(instance), where=covered)
            np.copyto(self.nearness[window], nearness, where=covered)


def _visible_outline(plane: NDArray[np.float64]) -> NDArray[np.float64]:
    """The pixels at the corners of the unit square, after cutting off what is behind the camera."""
    corners = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) @ plane.T
    kept = []
    for index in range(4):
        start, end = corners[index - 1], corners[index]
        if (start[2] > NEAR) != (end[2] > NEAR):
            kept.append(start + (end - start) * (NEAR - start[2]) / (end[2] - start[2]))
        if end[2] > NEAR:
            kept.append(end)
    points = np.reshape(kept, (-1, 3))
    return points[:, :2] / points[:, 2:]
