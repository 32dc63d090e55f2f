"""Image files, read as a viewer shows them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
from PIL import Image

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import MAX_SIDE, Frame, check_size
from foveanet_ros.media.encodings import decode_image
from foveanet_ros.media.recording import ONLY_CAMERA, SECOND, StampedFrame, Unreadable

DEFAULT_FRAME_RATE = 10.0
# The last three cannot be read, but they are pictures: they are reported, where a stray file is passed over.
SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".heic", ".heif", ".avif"}


def read_image(path: Path) -> Frame:
    """Turns it upright by its EXIF orientation, and drops alpha."""
    try:
        with Image.open(path, formats=("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM")) as header:
            check_size(*header.size)
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except Image.DecompressionBombError:
        raise FrameError(f"The image is over the limit of {MAX_SIDE} pixels a side. Scale it down first.") from None
    except (FileNotFoundError, PermissionError) as error:
        raise FrameError(f"The file cannot be opened: {error.strerror}.") from None
    except (OSError, ValueError, cv2.error):
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise FrameError(
            "The file is cut off, or is no 8- or 16-bit JPEG, PNG, WebP, BMP, TIFF or PPM. Copy it again or convert it."
        )
    # As a camera's message, so that 10 or 12 bits in 16 are scaled as the node scales them.
    layout = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels.strides[0], "is_bigendian": False}
    return decode_image(
        SimpleNamespace(encoding=f"bgr{8 * pixels.itemsize}", data=pixels.reshape(-1).view("B"), **layout)
    )


class Images:
    """Files shown one after another at a steady rate."""

    def __init__(self, path: Path, files: Sequence[Path], frame_rate: float = DEFAULT_FRAME_RATE) -> None:
        self.path = path
        self.files = files
        self.cameras = {ONLY_CAMERA: len(files)}
        self._period = round(SECOND / frame_rate)

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        for index, file in enumerate(self.files):
            try:
                yield StampedFrame(read_image(file), ONLY_CAMERA, index, index * self._period, index * self._period)
            except FrameError as error:
                yield Unreadable(file.name, str(error))
