"""What each of a camera's messages holds. `topics.py` says on which topic."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import CameraModel
from foveanet_ros.ground import messages
from foveanet_ros.ground.view import GroundView
from foveanet_ros.manifest import Manifest
from foveanet_ros.media import drawing
from foveanet_ros.observation import SECOND, Observation
from foveanet_ros.result import Fovea, Result

# Builds a message from its type's name and some of its fields. A `data` field comes as a flat array of bytes.
Make = Callable[..., Any]
Fields = dict[str, Any]

FRUSTUM_METRES = 10.0
JPEG_QUALITY = 85
_LINE_LIST = 5  # A type of visualization_msgs/Marker.


@dataclass(frozen=True)
class Segmented:
    """An observation with all that its messages are made from."""

    observation: Observation
    result: Result
    manifest: Manifest
    make: Make
    view: GroundView | None = None  # None while the camera cannot be trusted to see.

    @cached_property
    def header(self) -> Any:
        return self.header_in(self.observation.frame_id)

    def header_in(self, frame_id: str) -> Any:
        return header_message(self.observation.stamp or 0, frame_id, self.make)


def header_message(stamp: int, frame_id: str, make: Make) -> Any:
    seconds, nanoseconds = divmod(stamp, SECOND)
    time = make("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds)
    return make("std_msgs/msg/Header", stamp=time, frame_id=frame_id)


def image_fields(pixels: NDArray[Any], encoding: str) -> Fields:
    height, width = pixels.shape[:2]
    data = pixels.reshape(-1).view(np.uint8)
    step = len(data) // height
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": step, "data": data}


def mono(pixels: Any, _: Segmented) -> Fields:
    return image_fields(pixels, "mono8")


def png(mask: Any, _: Segmented) -> Fields:
    return {"format": "mono8; png compressed mono8", "data": cv2.imencode(".png", mask)[1].reshape(-1)}


def image(observation: Observation, _: Segmented) -> Fields:
    return image_fields(observation.frame.rgb(), "rgb8")


def color(mask: Any, segmented: Segmented) -> Fields:
    return image_fields(drawing.colorize(mask, segmented.manifest.classes), "rgb8")


def _draw_overlay(segmented: Segmented) -> NDArray[Any]:
    result = segmented.result
    frame, classes = segmented.observation.frame, segmented.manifest.classes
    return drawing.overlay(frame, result.best_mask, classes, result.fovea, result.markings)


def overlay(_: Any, segmented: Segmented) -> Fields:
    return image_fields(_draw_overlay(segmented), "rgb8")


def overlay_jpeg(_: Any, segmented: Segmented) -> Fields:
    bgr = cv2.cvtColor(_draw_overlay(segmented), cv2.COLOR_RGB2BGR)
    data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].reshape(-1)
    return {"format": "rgb8; jpeg compressed bgr8", "data": data}


def scan(_: Any, segmented: Segmented) -> Fields | None:
    """A camera that cannot see sends none: a collision monitor stops for silence, but takes NaN for a free way."""
    if (view := segmented.view) is None:
        return None
    return messages.scan_fields(view.scan, segmented.header_in(view.settings.base_frame))


def detections(_: Any, segmented: Segmented) -> Fields | None:
    if (view := segmented.view) is None:
        return None
    on_ground, entries = segmented.header_in(view.settings.base_frame), []
    for detection in view.detections:
        name = segmented.manifest.classes[detection.box.class_id].name
        header = on_ground if detection.position else segmented.header
        entries.append(messages.detection_message(detection, name, header, segmented.make))
    return {"detections": entries}


def heatmap(heat: Any, _: Segmented) -> Fields:
    return image_fields(heat, "32FC1")


def heatmap_color(heat: Any, segmented: Segmented) -> Fields:
    return image_fields(drawing.heat_overlay(segmented.observation.frame, heat), "rgb8")


def fovea(found: Any, segmented: Segmented) -> Fields:
    window = {"x_offset": found.x, "y_offset": found.y, "width": found.width, "height": found.height}
    return {"roi": segmented.make("sensor_msgs/msg/RegionOfInterest", **window, do_rectify=False), "score": found.score}


def boxes(found: Any, segmented: Segmented) -> Fields:
    return {"boxes": [segmented.make("foveanet_ros/msg/Box", **asdict(box)) for box in found]}


def info(_: Any, segmented: Segmented) -> Fields:
    return {"mode": segmented.result.mode, "backend": segmented.result.backend, "seconds": segmented.result.seconds}


def camera_info(observation: Observation, segmented: Segmented) -> Fields:
    return camera_info_fields(cast(CameraModel, observation.camera), segmented.make)


def camera_info_fields(camera: CameraModel, make: Make) -> Fields:
    fields = asdict(camera)
    matrices = {name: np.array(fields[name], np.float64) for name in "krp"}
    roi = make("sensor_msgs/msg/RegionOfInterest", **fields["roi"])
    return fields | matrices | {"d": list(fields["d"]), "roi": roi}


def frustum(fovea: Fovea, segmented: Segmented) -> Fields | None:
    """The fovea as lines in the camera's optical frame."""
    camera, make = cast(CameraModel, segmented.observation.camera), segmented.make
    if not (camera.is_calibrated and segmented.observation.frame_id):  # RViz logs each marker that it cannot place.
        return None
    left, right = fovea.x, fovea.x + fovea.width
    top, bottom = fovea.y, fovea.y + fovea.height
    pixels = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float64)
    rays = camera.rays(pixels)
    rays = rays[np.isfinite(rays).all(axis=1)]  # A fisheye's corner may show nothing.
    corners = (camera.centre + FRUSTUM_METRES * rays / np.linalg.norm(rays, axis=1, keepdims=True)).tolist()
    ends = []
    for number, corner in enumerate(corners):
        ends += [camera.centre.tolist(), corner, corner, corners[number - 1]]
    return {
        "ns": "fovea",
        "type": _LINE_LIST,
        "points": [make("geometry_msgs/msg/Point", x=x, y=y, z=z) for x, y, z in ends],
        "pose": make("geometry_msgs/msg/Pose", orientation=make("geometry_msgs/msg/Quaternion", w=1.0)),
        "scale": make("geometry_msgs/msg/Vector3", x=0.03),
        "color": make("std_msgs/msg/ColorRGBA", r=1.0, g=0.8, a=1.0),
        "lifetime": make("builtin_interfaces/msg/Duration", sec=2),
    }
