"""Turns a picture file's bytes into samples, whether they came from a disk or in a message."""

import io
import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import MAX_SIDE, check_size
from foveanet_ros.media.jpeg import decode_jpeg

OPENCV_ORDER = {1: "mono", 3: "bgr", 4: "bgra"}
_ORIENTATION = 0x0112
# By EXIF orientation: whether to swap the axes, then the direction of the rows and of the columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def decompress(data: bytes, name: str, upright: bool = False) -> NDArray[Any]:
    """Gives (height, width, channels) of 8 or 16 bits, in OpenCV's order. `upright` applies the EXIF orientation."""
    try:
        # A small file can claim a huge picture, and only Pillow tells the size without decoding it.
        header = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM"))
        check_size(*header.size)
        orientation = _orientation(header, data) if upright else 1
        samples = _decode(data, header, name)
    except Image.DecompressionBombError:
        raise FrameError(f"{name} is over the limit of {MAX_SIDE} pixels a side. Scale it down first.") from None
    except (OSError, ValueError, cv2.error):
        samples = None
    if samples is None:
        raise FrameError(f"{name} is truncated, or is no JPEG, PNG, TIFF, WebP, BMP or PPM. Check where it came from.")
    samples = np.atleast_3d(samples)
    if samples.dtype not in (np.uint8, np.uint16) or samples.shape[2] not in OPENCV_ORDER:
        raise FrameError(
            f"{name} holds {samples.shape[2]} channels of {samples.dtype}. Use 8 or 16 bits of colour or grey."
        )
    return turn_upright(samples, orientation)


def orientation_of(data: bytes) -> int:
    """The EXIF orientation of a file that `decompress` takes."""
    return _orientation(Image.open(io.BytesIO(data)), data)


def turn_upright(samples: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation not in _TURNS:
        return samples
    swap, rows, columns = _TURNS[orientation]
    return np.ascontiguousarray((samples.swapaxes(0, 1) if swap else samples)[::rows, ::columns])


def _decode(data: bytes, header: Image.Image, name: str) -> NDArray[Any] | None:
    if isinstance(header, JpegImagePlugin.JpegImageFile):
        try:
            return decode_jpeg(data, header)
        except ValueError as error:
            raise FrameError(
                f"{name} is damaged or truncated ({error}). Check the camera's link or the copy."
            ) from None
    if header.format == "WEBP" and getattr(header, "is_animated", False):  # OpenCV 4.5.4 reads no animation.
        return cv2.cvtColor(np.asarray(header.convert("RGBA")), cv2.COLOR_RGBA2BGRA)
    if header.format == "TIFF" and header.getexif().get(_ORIENTATION, 1) != 1:
        data = _without_tiff_orientation(data)
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def _orientation(header: Image.Image, data: bytes) -> int:
    """Which formats OpenCV turns depends on its release, so it is left to turn none."""
    if header.format == "PNG" and b"eXIf" not in data and b"Raw profile type exif" not in data:
        return 1  # Pillow would decode the whole picture to look behind it.
    try:
        return int(header.getexif().get(_ORIENTATION, 1))
    except (SyntaxError, TypeError, ValueError, struct.error):  # Viewers show a picture with broken EXIF as it is.
        return 1


def _without_tiff_orientation(data: bytes) -> bytes:
    """OpenCV has no flag that keeps its hands off a TIFF's orientation, so this sets the tag to upright."""
    order = "<" if data.startswith(b"II") else ">"
    count = "Q" if b"+" in data[2:4] else "I"  # BigTIFF has wider fields.
    entry = struct.pack(f"{order}HH{count}", _ORIENTATION, 3, 1)
    for orientation in _TURNS:
        data = data.replace(entry + struct.pack(f"{order}H", orientation), entry + struct.pack(f"{order}H", 1))
    return data
