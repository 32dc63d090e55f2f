"""The topics, and what each is made from. The node and the bag writer share them."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from foveanet_ros import message_fields
from foveanet_ros.ground import messages
from foveanet_ros.ground.cloud import POINT_CLOUD
from foveanet_ros.manifest import Manifest
from foveanet_ros.message_fields import Fields, Make, Segmented
from foveanet_ros.observation import Observation
from foveanet_ros.result import BASELINES, Output

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLASSES = "foveanet_ros/msg/SemanticClasses"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
TRANSPORT_NAMES = ("compressed", "zstd", "ffmpeg", "foxglove")  # image_transport adds them below a camera's topic.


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


_ON_GROUND: dict[str, Any] = {"extras": (Output.CONFIDENCE,), "early": True, "uses_ground": True, "needs_mount": True}

_IN_OVERLAY = Output.REFINED, Output.FOVEA, Output.MARKINGS
# Every other output is a mono8 picture, on a topic of its name.
_OWN_ROWS = {Output.MASK, Output.REFINED, Output.FOVEA, Output.BOXES, Output.HEATMAP}

# In the order of publishing: what programs wait for, then what people look at.
TOPICS = {
    topic.name: topic
    for topic in (
        Topic("segmentation", IMAGE, Output.MASK, message_fields.mono, early=True),
        Topic("segmentation_refined", IMAGE, Output.REFINED, message_fields.mono),
        Topic("fovea", "foveanet_ros/msg/FoveaRegion", Output.FOVEA, message_fields.fovea, early=True),
        Topic("boxes", "foveanet_ros/msg/Boxes", Output.BOXES, message_fields.boxes, early=True),
        Topic(
            "scan", "sensor_msgs/msg/LaserScan", Output.MASK, message_fields.scan, needs_free_space=True, **_ON_GROUND
        ),
        Topic(
            "detections",
            "vision_msgs/msg/Detection2DArray",
            Output.MASK,
            message_fields.detections,
            extras=(Output.CONFIDENCE, Output.BOXES),
            early=True,
            uses_ground=True,
        ),
        Topic("info", "foveanet_ros/msg/FrameInfo", Output.MASK, message_fields.info),
        *(
            Topic(output.value, IMAGE, output, message_fields.mono)
            for output in Output
            if output not in _OWN_ROWS | BASELINES
        ),
        Topic("heatmap", IMAGE, Output.HEATMAP, message_fields.heatmap),
        Topic("segmentation/compressed", COMPRESSED_IMAGE, Output.MASK, message_fields.png),
        Topic("segmentation_refined/compressed", COMPRESSED_IMAGE, Output.REFINED, message_fields.png),
        Topic("image", IMAGE, None, message_fields.image),
        Topic("color", IMAGE, Output.MASK, message_fields.color),
        Topic("color_refined", IMAGE, Output.REFINED, message_fields.color),
        Topic("overlay", IMAGE, Output.MASK, message_fields.overlay, extras=_IN_OVERLAY),
        Topic("overlay/compressed", COMPRESSED_IMAGE, Output.MASK, message_fields.overlay_jpeg, extras=_IN_OVERLAY),
        Topic("heatmap_color", IMAGE, Output.HEATMAP, message_fields.heatmap_color),
        Topic("fovea_marker", "visualization_msgs/msg/Marker", Output.FOVEA, message_fields.frustum, needs_camera=True),
        Topic("camera_info", CAMERA_INFO, None, message_fields.camera_info, needs_camera=True),
    )
}

# All cameras share these, so `Surroundings` makes their messages.
COSTMAP = Topic("costmap", "nav_msgs/msg/OccupancyGrid", Output.MASK, None, needs_free_space=True, **_ON_GROUND)
POINTS = Topic("points", POINT_CLOUD, Output.MASK, None, **_ON_GROUND)
SHARED_TOPICS = {topic.name: topic for topic in (COSTMAP, POINTS)}
