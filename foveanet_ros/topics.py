"""The topics, and how a result becomes their messages. The node and the bag writer share it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import CameraModel
from foveanet_ros.ground import messages
from foveanet_ros.ground.cloud import POINT_CLOUD
from foveanet_ros.ground.view import GroundView
from foveanet_ros.manifest import Manifest
from foveanet_ros.media import drawing
from foveanet_ros.observation import SECOND, Observation
from foveanet_ros.result import BASELINES, Fovea, Output, Result

# Builds a message from its type's name and some of its fields. A `data` field comes as a flat array of bytes.
Make = Callable[..., Any]
Fields = dict[str, Any]

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLASSES = "foveanet_ros/msg/SemanticClasses"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
TRANSPORT_NAMES = ("compressed", "zstd", "ffmpeg", "foxglove")  # image_transport adds them below a camera's topic.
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


@dataclass(frozen=True)
class Topic:
    name: str  # Under /foveanet/<camera>/, or for a shared topic under /foveanet/.
    type: str
    source: Output | None  # Without it there is no message. None for a topic that the observation alone fills.
    fields: Callable[[Any, Segmented], Fields | None] | None  # From the source's value. None for a shared topic.
    extras: tuple[Output, ...] = ()  # Used when they are there.
    early: bool = False  # The node sends it before it refines the mask.
    needs_camera: bool = False
    uses_ground: bool = False  # It is made from the view.
    needs_mount: bool = False  # And a valid calibration.
    needs_free_space: bool = False  # So some class must be ground.

    @property
    def needs(self) -> set[Output]:
        return {output for output in (self.source, *self.extras) if output}

    def is_served_by(self, outputs: Collection[Output]) -> bool:
        """Whether a model, or a mode, with these outputs can fill it."""
        return self.source is None or self.source in outputs

    def applies_to(self, observation: Observation) -> bool:
        if self.needs_mount:
            return bool(observation.pose and observation.camera and observation.camera.is_calibrated)
        return observation.camera is not None or not self.needs_camera

    def message(self, segmented: Segmented) -> Any | None:
        """None if something is lacking, as the fast mode lacks boxes."""
        value = getattr(segmented.result, self.source.value) if self.source else segmented.observation
        if value is None or self.fields is None or not self.applies_to(segmented.observation):
            return None
        fields = self.fields(value, segmented)
        return None if fields is None else segmented.make(self.type, **({"header": segmented.header} | fields))


def outputs_for(topics: Iterable[Topic], refine: bool) -> set[Output]:
    """What to ask of `Stream.segment` to serve these topics."""
    outputs = {output for topic in topics for output in topic.needs}
    return outputs if refine else outputs - {Output.REFINED}


def camera_info_topic(camera_topic: str) -> str:
    """The full name of the CameraInfo that goes with a camera's frames."""
    parts = camera_topic.strip("/").split("/")
    folder = parts[:-2] if parts[-1] in TRANSPORT_NAMES else parts[:-1]
    return "/".join(["", *folder, "camera_info"])


def header_message(stamp: int, frame_id: str, make: Make) -> Any:
    seconds, nanoseconds = divmod(stamp, SECOND)
    time = make("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds)
    return make("std_msgs/msg/Header", stamp=time, frame_id=frame_id)


def classes_message(manifest: Manifest, make: Make) -> Any:
    """For /foveanet/classes."""
    classes = [
        make(
            "foveanet_ros/msg/SemanticClass",
            id=class_id,
            name=entry.name,
            category=entry.category,
            **dict(zip(("red", "green", "blue"), entry.color, strict=True)),
        )
        for class_id, entry in enumerate(manifest.classes)
    ]
    return make(CLASSES, model=manifest.name, classes=classes)


def label_info_message(manifest: Manifest, make: Make) -> Any:
    """For /foveanet/label_info."""
    return make(LABEL_INFO, **messages.label_info_fields(manifest.classes, make))


def image_fields(pixels: NDArray[Any], encoding: str) -> Fields:
    height, width = pixels.shape[:2]
    data = pixels.reshape(-1).view(np.uint8)
    step = len(data) // height
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": step, "data": data}


def _mono(pixels: Any, _: Segmented) -> Fields:
    return image_fields(pixels, "mono8")


def _png(mask: Any, _: Segmented) -> Fields:
    return {"format": "mono8; png compressed mono8", "data": cv2.imencode(".png", mask)[1].reshape(-1)}


def _image(observation: Observation, _: Segmented) -> Fields:
    return image_fields(observation.frame.rgb(), "rgb8")


def _color(mask: Any, segmented: Segmented) -> Fields:
    return image_fields(drawing.colorize(mask, segmented.manifest.classes), "rgb8")


def _draw_overlay(segmented: Segmented) -> NDArray[Any]:
    result = segmented.result
    frame, classes = segmented.observation.frame, segmented.manifest.classes
    return drawing.overlay(frame, result.best_mask, classes, result.fovea, result.markings)


def _overlay(_: Any, segmented: Segmented) -> Fields:
    return image_fields(_draw_overlay(segmented), "rgb8")


def _overlay_jpeg(_: Any, segmented: Segmented) -> Fields:
    bgr = cv2.cvtColor(_draw_overlay(segmented), cv2.COLOR_RGB2BGR)
    data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].reshape(-1)
    return {"format": "rgb8; jpeg compressed bgr8", "data": data}


def _scan(_: Any, segmented: Segmented) -> Fields | None:
    """A camera that cannot see sends none: a collision monitor stops for silence, but takes NaN for a free way."""
    if (view := segmented.view) is None:
        return None
    return messages.scan_fields(view.scan, segmented.header_in(view.settings.base_frame))


def _detections(_: Any, segmented: Segmented) -> Fields | None:
    if (view := segmented.view) is None:
        return None
    on_ground, entries = segmented.header_in(view.settings.base_frame), []
    for detection in view.detections:
        name = segmented.manifest.classes[detection.box.class_id].name
        header = on_ground if detection.position else segmented.header
        entries.append(messages.detection_message(detection, name, header, segmented.make))
    return {"detections": entries}


def _heatmap(heatmap: Any, _: Segmented) -> Fields:
    return image_fields(heatmap, "32FC1")


def _heatmap_color(heatmap: Any, segmented: Segmented) -> Fields:
    return image_fields(drawing.heat_overlay(segmented.observation.frame, heatmap), "rgb8")


def _fovea(fovea: Any, segmented: Segmented) -> Fields:
    window = {"x_offset": fovea.x, "y_offset": fovea.y, "width": fovea.width, "height": fovea.height}
    return {"roi": segmented.make("sensor_msgs/msg/RegionOfInterest", **window, do_rectify=False), "score": fovea.score}


def _boxes(boxes: Any, segmented: Segmented) -> Fields:
    return {"boxes": [segmented.make("foveanet_ros/msg/Box", **asdict(box)) for box in boxes]}


def _info(_: Any, segmented: Segmented) -> Fields:
    return {"mode": segmented.result.mode, "backend": segmented.result.backend, "seconds": segmented.result.seconds}


def _camera_info(observation: Observation, segmented: Segmented) -> Fields:
    return camera_info_fields(cast(CameraModel, observation.camera), segmented.make)


def camera_info_fields(camera: CameraModel, make: Make) -> Fields:
    fields = asdict(camera)
    matrices = {name: np.array(fields[name], np.float64) for name in "krp"}
    roi = make("sensor_msgs/msg/RegionOfInterest", **fields["roi"])
    return fields | matrices | {"d": list(fields["d"]), "roi": roi}


def _frustum(fovea: Fovea, segmented: Segmented) -> Fields | None:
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


_ON_GROUND: dict[str, Any] = {"extras": (Output.CONFIDENCE,), "early": True, "uses_ground": True, "needs_mount": True}

_IN_OVERLAY = Output.REFINED, Output.FOVEA, Output.MARKINGS
# Every other output is a mono8 picture, on a topic of its name.
_OWN_ROWS = {Output.MASK, Output.REFINED, Output.FOVEA, Output.BOXES, Output.HEATMAP}

# In the order of publishing: what programs wait for, then what people look at.
TOPICS = {
    topic.name: topic
    for topic in (
        Topic("segmentation", IMAGE, Output.MASK, _mono, early=True),
        Topic("segmentation_refined", IMAGE, Output.REFINED, _mono),
        Topic("fovea", "foveanet_ros/msg/FoveaRegion", Output.FOVEA, _fovea, early=True),
        Topic("boxes", "foveanet_ros/msg/Boxes", Output.BOXES, _boxes, early=True),
        Topic("scan", "sensor_msgs/msg/LaserScan", Output.MASK, _scan, needs_free_space=True, **_ON_GROUND),
        Topic(
            "detections",
            "vision_msgs/msg/Detection2DArray",
            Output.MASK,
            _detections,
            extras=(Output.CONFIDENCE, Output.BOXES),
            early=True,
            uses_ground=True,
        ),
        Topic("info", "foveanet_ros/msg/FrameInfo", Output.MASK, _info),
        *(Topic(output.value, IMAGE, output, _mono) for output in Output if output not in _OWN_ROWS | BASELINES),
        Topic("heatmap", IMAGE, Output.HEATMAP, _heatmap),
        Topic("segmentation/compressed", COMPRESSED_IMAGE, Output.MASK, _png),
        Topic("segmentation_refined/compressed", COMPRESSED_IMAGE, Output.REFINED, _png),
        Topic("image", IMAGE, None, _image),
        Topic("color", IMAGE, Output.MASK, _color),
        Topic("color_refined", IMAGE, Output.REFINED, _color),
        Topic("overlay", IMAGE, Output.MASK, _overlay, extras=_IN_OVERLAY),
        Topic("overlay/compressed", COMPRESSED_IMAGE, Output.MASK, _overlay_jpeg, extras=_IN_OVERLAY),
        Topic("heatmap_color", IMAGE, Output.HEATMAP, _heatmap_color),
        Topic("fovea_marker", "visualization_msgs/msg/Marker", Output.FOVEA, _frustum, needs_camera=True),
        Topic("camera_info", CAMERA_INFO, None, _camera_info, needs_camera=True),
    )
}

# All cameras share these, so `Surroundings` makes their messages.
COSTMAP = Topic("costmap", "nav_msgs/msg/OccupancyGrid", Output.MASK, None, needs_free_space=True, **_ON_GROUND)
POINTS = Topic("points", POINT_CLOUD, Output.MASK, None, **_ON_GROUND)
SHARED_TOPICS = {topic.name: topic for topic in (COSTMAP, POINTS)}
