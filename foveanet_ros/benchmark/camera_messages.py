"""The benchmark's frames, as a camera sends them."""

from fractions import Fraction
from typing import Any

import av
import numpy as np

from foveanet_ros.benchmark.order import Case, Order
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels
from foveanet_ros.message_fields import Make, image_fields
from foveanet_ros.topics import COMPRESSED_IMAGE, IMAGE

TYPES = {"rgb8": IMAGE, "h264": COMPRESSED_IMAGE}


def camera_messages(order: Order, case: Case, make: Make) -> list[Any]:
    """One for each frame. They may be sent round and round, since a video's first is its key frame."""
    frames = order.frames(case)
    if order.encoding == "h264":
        return [make(COMPRESSED_IMAGE, format="h264", data=packet) for packet in _h264(frames)]
    return [make(IMAGE, **image_fields(frame, "rgb8")) for frame in frames]


def _h264(frames: list[Pixels]) -> list[Pixels]:
    height, width = frames[0].shape[:2]
    if height % 2 or width % 2:
        raise FoveaNetError(f"H.264 needs an even width and height, not {width}x{height}.")
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = width, height, "yuv420p", Fraction(1, 30)
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "sc_threshold": "0"}
    packets = [packet for frame in frames for packet in encoder.encode(av.VideoFrame.from_ndarray(frame, "rgb24"))]
    return [np.frombuffer(bytes(packet), np.uint8) for packet in packets]
