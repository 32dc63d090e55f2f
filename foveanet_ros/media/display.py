"""Shows a video's picture as a player does: with square pixels, and turned or mirrored by its display matrix."""

from fractions import Fraction
from typing import Any

import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from numpy.typing import NDArray

from foveanet_ros.frame import Frame, Pixels, check_size
from foveanet_ros.media.codecs.decoder import Picture

_NEARLY_SQUARE = 0.9998  # The cosine of one degree.


def as_shown(picture: Picture[Any], pixel_aspect: Fraction | None) -> Frame:
    """Stretches, so that no detail is lost. Raises FrameError if that is over the limit of size."""
    decoded, aspect = picture.decoded, float(pixel_aspect or 1)
    width, height = round(decoded.width * max(aspect, 1)), round(decoded.height / min(aspect, 1))
    check_size(width, height)
    frame = picture.frame(width, height)
    # `decoded.side_data` would tie the picture into a cycle, and so keep its memory.
    stored = SideDataContainer(decoded).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if stored is None:
        return frame
    matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)
    return Frame(_transform(frame.pixels, matrix[:2, :2].T.astype(np.float64)))


def _transform(pixels: Pixels, matrix: NDArray[np.float64]) -> Pixels:
    """`matrix` takes a stored (x, y) to the one that is shown. Its scale is already in the pixels' aspect."""
    (a, b), (c, d) = matrix
    if a * d == b * c:  # It would show nothing, so players ignore it.
        return pixels
    matrix = matrix / np.linalg.norm(matrix, axis=0)
    (a, b), (c, d) = matrix
    if min(abs(a), abs(d)) > _NEARLY_SQUARE:
        return pixels[:: round(d), :: round(a)]
    if min(abs(b), abs(c)) > _NEARLY_SQUARE:
        return pixels.swapaxes(0, 1)[:: round(c), :: round(b)]
    size = pixels.shape[1], pixels.shape[0]
    centre = (np.array(size) - 1) / 2
    return np.asarray(cv2.warpAffine(pixels, np.column_stack([matrix, centre - matrix @ centre]), size), np.uint8)
