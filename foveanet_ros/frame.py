"""A camera frame whose pixels are still where, and how, they arrived."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.errors import FrameError

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]

MAX_SIDE = 8192
MAX_PIXELS = 8192 * 4608
_PLANAR = (cv2.COLOR_YUV2RGB_NV12, cv2.COLOR_YUV2RGB_NV21)


def check_size(width: int, height: int) -> None:
    """Call this before allocating anything for a frame."""
    if width < 1 or height < 1:
        raise FrameError(f"The frame is empty ({width}x{height}). Check the camera driver.")
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise FrameError(
            f"The frame is {width}x{height}, over the limit of {MAX_SIDE} pixels a side "
            f"and {MAX_PIXELS / 1e6:.1f} megapixels. Scale it down first."
        )


def copy(pixels: Pixels, out: Pixels | None = None) -> Pixels:
    """Thresholding at zero changes nothing, and unlike a plain copy it is spread over the cores."""
    return np.asarray(cv2.threshold(pixels, 0, 0, cv2.THRESH_TOZERO, dst=out)[1], np.uint8)


@dataclass(frozen=True)
class Frame:
    """`pixels` may be a view of a message. `conversion` is OpenCV's code from them to RGB, if they need one.

    The pixels must be copied to the runtime's buffer anyway, so that one copy also converts them.
    """

    pixels: Pixels
    conversion: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.pixels, np.ndarray):
            raise FrameError(f"Expected a NumPy array of pixels, but got {type(self.pixels).__name__}.")
        shape, dtype = self.pixels.shape, self.pixels.dtype
        if dtype != np.uint8 or len(shape) < 2 or (self.conversion is None and shape[2:] != (3,)):
            raise FrameError(f"Expected uint8 RGB pixels of shape (height, width, 3), but got {dtype} {shape}.")
        check_size(self.width, self.height)

    @classmethod
    def from_bgr(cls, pixels: Pixels) -> "Frame":
        """For what `cv2.imread` returns."""
        return cls(cls(pixels).pixels, cv2.COLOR_BGR2RGB)

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return len(self.pixels) * 2 // 3 if self.conversion in _PLANAR else len(self.pixels)

    def rgb(self, out: Pixels | None = None) -> Pixels:
        """The picture as RGB, written to `out` or to a new array."""
        if out is None:
            out = np.empty((self.height, self.width, 3), np.uint8)
        if self.conversion is None:
            copy(self.pixels, out)
        elif out.shape[:2] == (1, 1):  # OpenCV 4.5.4 fails on a single pixel.
            out[:] = cv2.cvtColor(self.pixels.repeat(2, axis=0), self.conversion)[:1]
        else:
            cv2.cvtColor(self.pixels, self.conversion, dst=out)
        return out
