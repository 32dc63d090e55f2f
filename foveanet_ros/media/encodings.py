"""Reads ROS images, whether rclpy or rosbags made the message. Eight-bit pixels stay a view of its bytes."""

import re
import struct
import zlib
from types import SimpleNamespace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.errors import FrameError
from foveanet_ros.frame import Frame, Pixels, check_size
from foveanet_ros.media.compression import OPENCV_ORDER, decompress
from foveanet_ros.media.sensor_range import SensorRange


class PixelFormat(NamedTuple):
    channels: int
    conversion: int | None  # OpenCV's code from this layout to RGB.
    sample_bytes: int = 1
    block: tuple[int, int] = (1, 1)  # The width and height of the pixels that share one colour.
    half_planes: int = 2  # Its size, in halves of the first plane. Planar colour follows the brightness.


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
LAYOUTS = {
    **{f"{name}8": layout for name, layout in _AT_8_OR_16_BITS.items()},
    **{f"{name}16": layout._replace(sample_bytes=2) for name, layout in _AT_8_OR_16_BITS.items()},
    **{f"8uc{channels}": _AT_8_OR_16_BITS[name] for channels, name in OPENCV_ORDER.items()},
    **dict.fromkeys(("yuv422", "uyvy"), PixelFormat(2, cv2.COLOR_YUV2RGB_UYVY, block=(2, 1))),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), PixelFormat(2, cv2.COLOR_YUV2RGB_YUY2, block=(2, 1))),
    "nv12": PixelFormat(1, cv2.COLOR_YUV2RGB_NV12, block=(2, 2), half_planes=3),
    "nv21": PixelFormat(1, cv2.COLOR_YUV2RGB_NV21, block=(2, 2), half_planes=3),
    "nv24": PixelFormat(1, None, half_planes=6),
}
# From Y, U, V and 1, by BT.601 in video range, as OpenCV converts the other YUV layouts.
_YUV_TO_RGB = np.array([[1.164, 0, 1.596, -222.9], [1.164, -0.391, -0.813, 135.5], [1.164, 2.018, 0, -276.9]])
_ZSTD_HEADER = struct.Struct("<IIBII")  # Height, width, is_bigendian, step, and the length of the encoding's name.
_DEPTH = re.compile(r"^(16[us]|32f|64f)c1|compresseddepth", re.IGNORECASE)


def is_depth(message: Any) -> bool:
    """Whether an Image or a CompressedImage holds distances. Reads no pixels."""
    return bool(_DEPTH.search(_encoding(message)))


def decode(message: Any, sensor: SensorRange | None = None) -> Frame:
    """An Image or a CompressedImage. One `sensor` for all of a camera's frames keeps 16-bit ones steady."""
    return decode_compressed(message, sensor) if hasattr(message, "format") else decode_image(message, sensor)


def decode_image(message: Any, sensor: SensorRange | None = None) -> Frame:
    _refuse_depth(message)
    width, height, step, size = message.width, message.height, message.step, len(message.data)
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
    rows = height * layout.half_planes // 2
    if size == step * height == row_bytes * rows:
        step = row_bytes  # Some drivers count a planar frame's colour into its step.
    needed = step * (rows - 1) + row_bytes
    if size < needed:
        raise FrameError(f"{name} is truncated: {size} bytes of {needed}. Check the camera driver.")
    if size > step * rows:
        raise FrameError(
            f"{name} has {size} bytes, but its rows take {step * rows}. Have the driver count its padding in `step`."
        )

    if layout is LAYOUTS["nv24"]:
        return Frame(_nv24_to_rgb(message.data, width, height, step))
    sample = np.dtype(f"{'>' if message.is_bigendian else '<'}u{layout.sample_bytes}")
    strides = (step, layout.channels * sample.itemsize, sample.itemsize)
    samples: NDArray[Any] = np.ndarray((rows, width, layout.channels), sample, message.data, strides=strides)
    return Frame((sensor or SensorRange()).to_8_bits(samples), layout.conversion)


def decode_compressed(message: Any, sensor: SensorRange | None = None) -> Frame:
    _refuse_depth(message)
    if message.format == "zstd":
        return decode_image(_unpack_zstd(message), sensor)
    samples = decompress(bytes(message.data), f"The compressed frame ({message.format!r})")
    order = _stored_order(message.format, samples.shape[2])
    return Frame((sensor or SensorRange()).to_8_bits(samples), _AT_8_OR_16_BITS[order].conversion)


def _stored_order(format: str, channels: int) -> str:
    """image_transport writes `rgb8; jpeg compressed bgr8`: the camera's encoding, then what it converted that to.

    Where it converts nothing, as for any TIFF and for Bayer as PNG, it names nothing.
    """
    camera, _, stored = format.lower().partition(";")
    converted_to = stored.partition("compressed")[2].strip()
    order = OPENCV_ORDER[channels]
    if order == "mono":
        is_mosaic = camera.startswith("bayer_") and camera in LAYOUTS and not converted_to.startswith("mono")
        return camera.rstrip("816") if is_mosaic else order
    encoding = converted_to or (camera if "tiff" in stored else order)
    return order.replace("bgr", "rgb") if encoding.startswith("rgb") else order


def _nv24_to_rgb(data: Any, width: int, height: int, step: int) -> Pixels:
    brightness: Pixels = np.ndarray((height, width), np.uint8, data, strides=(step, 1))
    colour: Pixels = np.ndarray((height, width, 2), np.uint8, data, step * height, (2 * step, 2, 1))
    return np.asarray(cv2.transform(cv2.merge([brightness, colour]), _YUV_TO_RGB), np.uint8)


def _unpack_zstd(message: Any, with_pixels: bool = True) -> Any:
    """The Image that zstd_image_transport packed. Despite its name, it deflates with zlib."""
    data = memoryview(message.data)
    try:
        height, width, is_bigendian, step, length = _ZSTD_HEADER.unpack_from(data)
        check_size(width, height)
        start = _ZSTD_HEADER.size + length
        encoding = str(data[_ZSTD_HEADER.size : start], "ascii")
        most = height * (8 * width + 4096)  # The widest pixels, and ample padding.
        pixels = zlib.decompressobj(wbits=47).decompress(data[start:], most) if with_pixels else b""
    except (struct.error, zlib.error, UnicodeError):
        raise FrameError("The zstd frame is damaged, or is not deflated. Use the raw or compressed topic.") from None
    return SimpleNamespace(
        height=height, width=width, is_bigendian=is_bigendian, step=step, encoding=encoding, data=pixels
    )


def _encoding(message: Any) -> str:
    if not hasattr(message, "format"):
        return str(message.encoding)
    return str(_unpack_zstd(message, with_pixels=False).encoding if message.format == "zstd" else message.format)


def _refuse_depth(message: Any) -> None:
    if is_depth(message):
        raise FrameError(f"{_encoding(message)!r} is a depth image. Choose the camera's colour or grey topic.")
