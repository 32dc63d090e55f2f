"""Builds rclpy messages."""

import math
from functools import cache
from importlib import import_module
from typing import Any

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from foveanet_ros.frame import Frame
from foveanet_ros.result import Fovea

FRUSTUM_METRES = 10.0


@cache
def message_type(name: str) -> Any:
    """The class for a name such as `sensor_msgs/msg/Image`."""
    module, _, attribute = name.replace("/", ".").rpartition(".")
    return getattr(import_module(module), attribute)


def make(type_name: str, /, data: Any = None, **fields: Any) -> Any:
    """`topics.Make` for rclpy."""
    message = message_type(type_name)(**fields)
    if data is not None:
        message.data.frombytes(data)  # Assigning would check the bytes one by one.
    return message


def describes(info: CameraInfo, frame: Frame) -> bool:
    """Whether the calibration is for frames of this size. After a change of size it may not be."""
    width = (info.roi.width or info.width) // max(info.binning_x, 1)
    height = (info.roi.height or info.height) // max(info.binning_y, 1)
    return (width, height) == (frame.width, frame.height)


def frustum(info: CameraInfo, fovea: Fovea) -> Marker | None:
    """The fovea as lines in the camera's optical frame. None for a camera that is not calibrated."""
    fx, _, cx, _, fy, cy = map(float, info.k[:6])
    if not (fx > 0 and fy > 0 and math.isfinite(cx + cy)):
        return None

    def ray(column: int, row: int) -> Point:
        x = (info.roi.x_offset + column * max(info.binning_x, 1) - cx) / fx
        y = (info.roi.y_offset + row * max(info.binning_y, 1) - cy) / fy
        return Point(x=x * FRUSTUM_METRES, y=y * FRUSTUM_METRES, z=FRUSTUM_METRES)

    left, top, right, bottom = fovea.x, fovea.y, fovea.x + fovea.width, fovea.y + fovea.height
    corners = [ray(left, top), ray(right, top), ray(right, bottom), ray(left, bottom)]
    marker = Marker(header=info.header, ns="fovea", type=Marker.LINE_LIST, lifetime=Duration(sec=2))
    marker.points = [end for i, corner in enumerate(corners) for end in (Point(), corner, corner, corners[i - 1])]
    marker.scale.x = 0.03
    marker.color = ColorRGBA(r=1.0, g=0.8, b=0.0, a=1.0)
    return marker
