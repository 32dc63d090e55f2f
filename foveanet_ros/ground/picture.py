"""A costmap as a picture for people."""

import math

import cv2
import numpy as np

from foveanet_ros.frame import Pixels
from foveanet_ros.ground.classes import LETHAL
from foveanet_ros.ground.costmap import Costmap

_UNKNOWN, _FREE, _COSTLY, _LETHAL = (38, 42, 48), (232, 236, 232), (226, 150, 30), (226, 44, 60)
_LINES, _VEHICLE = (128, 136, 146), (70, 160, 255)


def draw_costmap(costmap: Costmap, height: int = 720, ahead_only: bool = False) -> Pixels:
    """RGB, from above and with ahead up. Road is light, costly ground amber, things red and the unknown dark.

    `ahead_only` leaves out what is behind and far to the sides, and gives a picture of 3:4 instead of a square.
    """
    reach = -costmap.corner
    scale = height / (1.04 * reach if ahead_only else 2 * reach)  # Pixels to a metre.
    width = 2 * round(height * 3 / 8) if ahead_only else height
    origin = width // 2, round(reach * scale)

    palette = np.full((256, 3), _UNKNOWN, np.uint8)
    palette[:LETHAL] = np.linspace(_FREE, _COSTLY, LETHAL)
    palette[LETHAL] = _LETHAL
    cell = costmap.resolution * scale
    first = (reach - costmap.resolution / 2) * scale
    matrix = np.array([[0, -cell, origin[0] + first], [-cell, 0, origin[1] + first]])
    colors = palette[costmap.cells.view(np.uint8)]
    picture = cv2.warpAffine(colors, matrix, (width, height), flags=cv2.INTER_NEAREST, borderValue=_UNKNOWN)

    spacing = max(5 * round(reach / 25), 1)
    for metres in range(spacing, math.ceil(reach), spacing):
        radius = round(metres * scale)
        cv2.circle(picture, origin, radius, _LINES, 1, cv2.LINE_AA)
        place = origin[0] + 4, origin[1] - radius - 4
        cv2.putText(picture, f"{metres} m", place, cv2.FONT_HERSHEY_SIMPLEX, height / 1500, _LINES, 1, cv2.LINE_AA)
    arrow = np.array([(0, -2), (1.2, 1), (0, 0.3), (-1.2, 1)]) * height / 80 + origin
    cv2.fillPoly(picture, [arrow.round().astype(np.int32)], _VEHICLE, cv2.LINE_AA)
    return np.asarray(picture, np.uint8)


def beside(picture: Pixels, costmap: Costmap) -> Pixels:
    """A picture with the costmap at its right, as far as that lies ahead."""
    return np.hstack([picture, draw_costmap(costmap, len(picture), ahead_only=True)])
