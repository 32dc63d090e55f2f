"""One camera's publishers. Only what has a subscriber is asked for, built and sent."""

import copy
import threading
from collections.abc import Collection
from typing import Any

from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Frame
from foveanet_ros.result import Output
from foveanet_ros.ros.messages import describes, frustum, message_type
from foveanet_ros.topics import TOPICS, Segmented, outputs_for

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
BEFORE_REFINING = ("segmentation", "fovea", "boxes")
_TYPES = {name: topic.type for name, topic in TOPICS.items()} | {
    "fovea_marker": "visualization_msgs/msg/Marker",
    "camera_info": CAMERA_INFO,
}
_DEPTH = 5


class Outputs:
    def __init__(self, node: Node, camera: str) -> None:
        self.calibration: CameraInfo | None = None
        self.activation: object = None
        self._node = node
        self._publishers: dict[str, Publisher] = {}
        self._lock = threading.Lock()  # Between the worker, which sends, and the executor, which deactivates.
        try:
            for name, type_name in _TYPES.items():
                self._publishers[name] = node.create_publisher(
                    message_type(type_name),
                    f"~/{camera}/{name}",
                    _DEPTH,  # Reliable, which suits both kinds of subscriber.
                    qos_overriding_options=QoSOverridingOptions.with_default_policies(),
                    # The executor would visit each publisher's default handlers on every frame.
                    event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
                )
        except (RuntimeError, ParameterException) as error:
            self.close()
            raise FoveaNetError(f"Wrong setting in the qos_overrides of {camera}/{name}. {error}") from None

    def activate(self) -> None:
        self.activation = object()

    def deactivate(self) -> None:
        """Once this returns, nothing more is sent for the frames so far, even after activating again."""
        with self._lock:
            self.activation = None

    def close(self) -> None:
        self.deactivate()
        while self._publishers:
            self._node.destroy_publisher(self._publishers.popitem()[1])

    def subscribed(self, activation: object) -> list[str]:
        with self._lock:
            if activation is not self.activation:
                return []
            return [name for name, publisher in self._publishers.items() if publisher.get_subscription_count()]

    def needs(self, names: Collection[str], refine: bool) -> set[Output]:
        """What to ask of the stream for these topics."""
        outputs = outputs_for((TOPICS[name] for name in names if name in TOPICS), refine)
        return outputs | {Output.FOVEA} if "fovea_marker" in names and self.calibration else outputs

    def publish(self, activation: object, name: str, segmented: Segmented) -> None:
        if name in TOPICS:
            self._send(activation, name, TOPICS[name].message(segmented))
        elif name == "fovea_marker" and (fovea := segmented.result.fovea):
            info = self._calibration_for(segmented.header, segmented.frame)
            self._send(activation, name, info and frustum(info, fovea))

    def publish_calibration(self, activation: object, header: Any, frame: Frame) -> None:
        self._send(activation, "camera_info", self._calibration_for(header, frame))

    def _calibration_for(self, header: Any, frame: Frame) -> CameraInfo | None:
        info = copy.copy(self.calibration)
        if info is None or not describes(info, frame):
            return None
        info.header = header
        return info

    def _send(self, activation: object, name: str, message: Any | None) -> None:
        with self._lock:
            if message is not None and activation is self.activation:
                self._publishers[name].publish(message)
