"""Reads ROS images, whether rclpy or rosbags made the message. Eight-bit pixels stay a view of its bytes."""

import io
import re
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import MAX_SIDE, Frame, Pixels, check_size


class PixelFormat(NamedTuple):
    channels: int
    conversion: int | None  # OpenCV's code from this layout to RGB.
    sample_bytes: int = 1
    block: tuple[int, int] = (1, 1)  # The width and height of the pixels that share one colour.


_AT_8_OR_16_BITS = {
    "rgb": PixelFormat(3, None),
    "bgr": PixelFormat(3, cv2.COLOR_BGR2RGB),
    "rgba": PixelFormat(4, cv2.COLOR_RGBA2RGB),
    "bgra": PixelFormat(4, cv2.COLOR_BGRA2RGB),
    "mono": PixelFormat(1, cv2.COLOR_GRAY2RGB),
    # ROS names a Bayer pattern by its first row, and OpenCV by its second.
    "bayer_rggb": PixelFormat(1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": PixelFormat(1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": PixelFormat(1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": PixelFormat(1, cv2.COLOR_BayerGB2RGB),
}
_OPENCV_ORDER = {1: "mono", 3: "bgr", 4: "bgra"}
LAYOUTS = {
    **{f"{name}8": layout for name, layout in _AT_8_OR_16_BITS.items()},
    **{f"{name}16": layout._replace(sample_bytes=2) for name, layout in _AT_8_OR_16_BITS.items()},
    **{f"8uc{channels}": _AT_8_OR_16_BITS[name] for channels, name in _OPENCV_ORDER.items()},
    **dict.fromkeys(("yuv422", "uyvy"), PixelFormat(2, cv2.COLOR_YUV2RGB_UYVY, block=(2, 1))),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), PixelFormat(2, cv2.COLOR_YUV2RGB_YUY2, block=(2, 1))),
    "nv12": PixelFormat(1, cv2.COLOR_YUV2RGB_NV12, block=(2, 2)),
    "nv21": PixelFormat(1, cv2.COLOR_YUV2RGB_NV21, block=(2, 2)),
}
_DEPTH = re.compile(r"^(16[us]|32f|64f)c1|compresseddepth", re.IGNORECASE)


def is_depth(message: Any) -> bool:
    """Whether an Image or a CompressedImage holds distances. Reads no pixels."""
    return bool(_DEPTH.search(_encoding(message)))


def decode(message: Any) -> Frame:
    """An Image or a CompressedImage."""
    return decode_compressed(message) if hasattr(message, "format") else decode_image(message)


def decode_image(message: Any) -> Frame:
    _refuse_depth(message)
    width, height, step = message.width, message.height, message.step
    check_size(width, height)
    layout = LAYOUTS.get(message.encoding.lower())
    if layout is None:
        raise FrameError(
            f"The encoding {message.encoding!r} is not supported. Have the driver publish one of: {', '.join(LAYOUTS)}."
        )
    name = f"The {width}x{height} {message.encoding} frame"
    if width % layout.block[0] or height % layout.block[1]:
        raise FrameError(f"{name} has an odd size, which that encoding cannot hold. Check the camera driver.")
    row_bytes = width * layout.channels * layout.sample_bytes
    if step < row_bytes:
        raise FrameError(f"{name} has a step of {step} bytes, but a row takes {row_bytes}. Check the camera driver.")
    rows = height * 3 // 2 if layout.block[1] == 2 else height  # Planar colour follows the brightness.
    needed = step * (rows - 1) + row_bytes
    if len(message.data) < needed:
        raise FrameError(f"{name} is truncated: {len(message.data)} bytes of {needed}. Check the camera driver.")

    sample = np.dtype(f"{'>' if message.is_bigendian else '<'}u{layout.sample_bytes}")
    strides = (step, layout.channels * sample.itemsize, sample.itemsize)
    samples: NDArray[Any] = np.ndarray((rows, width, layout.channels), sample, message.data, strides=strides)
    return Frame(to_8_bits(samples), layout.conversion)


def decode_compressed(message: Any) -> Frame:
    """image_transport writes formats such as `rgb8; jpeg compressed bgr8`: the camera's encoding, then the file's."""
    _refuse_depth(message)
    samples = decompress(message.data, f"The compressed frame ({message.format!r})")
    camera, _, stored = message.format.lower().partition(";")
    order = _OPENCV_ORDER[samples.shape[2]]
    if order == "mono" and camera.startswith("bayer_") and camera in LAYOUTS:
        order = camera.rstrip("816")
    elif "compressed rgb" in stored:
        order = order.replace("bgr", "rgb")
    return Frame(to_8_bits(samples), _AT_8_OR_16_BITS[order].conversion)


def decompress(data: Any, name: str, flags: int = cv2.IMREAD_UNCHANGED) -> NDArray[Any]:
    """Gives (height, width, channels), in OpenCV's order."""
    file = io.BytesIO(data)
    try:
        # A small file can claim a huge picture, and only Pillow tells the size without decoding it.
        header = Image.open(file, formats=("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM"))
        check_size(*header.size)
        # Some releases of OpenCV make up the rest of a JPEG whose end marker is missing.
        whole = header.format != "JPEG" or b"\xff\xd9" in file.read()
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if whole else None
    except Image.DecompressionBombError:
        raise FrameError(f"{name} is over the limit of {MAX_SIDE} pixels a side. Scale it down first.") from None
    except (OSError, ValueError, cv2.error):
        samples = None
    if samples is None:
        raise FrameError(f"{name} is truncated, or is no JPEG, PNG, TIFF, WebP, BMP or PPM. Check where it came from.")
    samples = np.atleast_3d(samples)
    if samples.dtype not in (np.uint8, np.uint16) or samples.shape[2] not in _OPENCV_ORDER:
        raise FrameError(
            f"{name} holds {samples.shape[2]} channels of {samples.dtype}. Use 8 or 16 bits of colour or grey."
        )
    return samples


def to_8_bits(samples: NDArray[Any]) -> Pixels:
    """A message does not say how many of its 16 bits the sensor fills, so the brightest sample does."""
    if samples.itemsize == 1:
        return samples
    brightest = int(samples.max())
    bits = next(bits for bits in (10, 12, 16) if brightest < 1 << bits)
    return np.right_shift(samples, bits - 8, out=np.empty(samples.shape, np.uint8), casting="unsafe")


def _encoding(message: Any) -> str:
    return str(message.format if hasattr(message, "format") else message.encoding)


def _refuse_depth(message: Any) -> None:
    if is_depth(message):
        raise FrameError(f"{_encoding(message)!r} is a depth image. Choose the camera's colour or grey topic.")
