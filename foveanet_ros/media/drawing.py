"""Pictures for people. All are RGB, at the camera's size."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Frame, Pixels
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.result import IGNORED, PAINTED, Fovea

_WHITE = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SMALLEST_TEXT = 8  # Pixels; a picture too small for that gets no legend.


def colorize(mask: Pixels, classes: Sequence[SemanticClass]) -> Pixels:
    """Each class in its colour, and ignored pixels in black."""
    palette = np.zeros((256, 1, 3), np.uint8)
    palette[: len(classes), 0] = [semantic_class.color for semantic_class in classes]
    return cast(Pixels, cv2.applyColorMap(mask, palette))


def overlay(
    frame: Frame | Pixels,
    mask: Pixels,
    classes: Sequence[SemanticClass],
    fovea: Fovea | None = None,
    markings: Pixels | None = None,
) -> Pixels:
    """The classes over the frame, with the lane markings, the fovea's outline and a legend."""
    frame = frame if isinstance(frame, Frame) else Frame(frame)
    camera = frame.rgb()
    picture = cast(Pixels, cv2.addWeighted(camera, 0.5, colorize(mask, classes), 0.5, 0))
    if markings is not None:
        cv2.bitwise_or(picture, np.array(_WHITE, np.float64), picture, (markings >= PAINTED).view(np.uint8))
    cv2.copyTo(camera, (mask == IGNORED).view(np.uint8), picture)
    if fovea is not None:
        cv2.rectangle(picture, (fovea.x, fovea.y, fovea.width, fovea.height), _WHITE, max(1, frame.width // 480))
    _draw_legend(picture, classes)
    return picture


def heat_overlay(frame: Frame, heatmap: NDArray[np.float32]) -> Pixels:
    """The heatmap over the frame, from blue at this frame's nearest to yellow at its farthest."""
    # Scores fall with an object's area, so their root follows its distance. Otherwise nearly all would be one colour.
    distances = np.sqrt(np.maximum(heatmap, 0))
    levels = cv2.normalize(distances, np.empty(heatmap.shape, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    colors = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_PLASMA), cv2.COLOR_BGR2RGB)
    return cast(Pixels, cv2.addWeighted(frame.rgb(), 0.6, colors, 0.6, 0))


def _draw_legend(picture: Pixels, classes: Sequence[SemanticClass]) -> None:
    """Runs along the bottom, where a vehicle's camera sees only near road, in as many rows as it takes."""
    height, width = picture.shape[:2]
    size = max(width, height) // 80
    if size < _SMALLEST_TEXT:
        return
    scale, line = cv2.getFontScaleFromHeight(_FONT, size), 2 * size
    places, x, row = [], size, 0
    for semantic_class in classes:
        entry_width = cv2.getTextSize(semantic_class.name, _FONT, scale, 1)[0][0] + 5 * size // 2
        if x + entry_width > width and x > size:
            x, row = size, row + 1
        places.append((x, row))
        x += entry_width
    top = height - (row + 1) * line
    if top < height * 3 // 4:  # It would hide the scene.
        return
    picture[top:] //= 4
    for semantic_class, (x, row) in zip(classes, places, strict=True):
        y = top + row * line + size // 2
        cv2.rectangle(picture, (x, y, size, size), semantic_class.color, cv2.FILLED)
        origin = (x + 4 * size // 3, y + size - 2)
        cv2.putText(picture, semantic_class.name, origin, _FONT, scale, _WHITE, max(1, size // 14), cv2.LINE_AA)
