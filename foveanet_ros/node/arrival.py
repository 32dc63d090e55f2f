"""A camera's message, with what held when it came."""

from typing import Any, NamedTuple

from foveanet_ros.camera.calibration import CameraModel
from foveanet_ros.media.codecs.decoder import Picture
from foveanet_ros.node.parameters import NodeSettings


class Arrival(NamedTuple):
    message: Any
    stamp: int
    frame_id: str
    arrived: float  # By time.monotonic, as all durations here, since ROS time may stop or jump.
    settings: NodeSettings
    camera: CameraModel | None
    activation: object  # Its results are sent only while this activation lasts.
    is_stale: bool = False  # It was older than `max_age` when it came.
    picture: Picture[Any] | None = None  # What a video packet was decoded to.
