"""One camera's publishers, or those that all share. Only what has a subscriber is asked for, built and sent."""

import threading
from collections.abc import Collection
from typing import Any

from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos_overriding_options import QoSOverridingOptions

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.message_fields import Segmented
from foveanet_ros.ros.messages import message_type
from foveanet_ros.topics import Topic

_DEPTH = 5


class Outputs:
    def __init__(self, node: Node, camera: str, topics: Collection[Topic]) -> None:
        """`camera` is empty for shared topics."""
        self.activation: object = None
        self._topics = topics
        self._node = node
        self._publishers: dict[str, Publisher] = {}
        self._lock = threading.Lock()  # Between the worker, which sends, and the executor, which deactivates.
        try:
            for topic in topics:
                name = f"{camera}/{topic.name}".lstrip("/")
                self._publishers[topic.name] = node.create_publisher(
                    message_type(topic.type),
                    f"~/{name}",
                    _DEPTH,  # Reliable, which suits both kinds of subscriber.
                    qos_overriding_options=QoSOverridingOptions.with_default_policies(),
                    # The executor would visit each publisher's default handlers on every frame.
                    event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
                )
        except (RuntimeError, ParameterException) as error:
            self.close()
            raise FoveaNetError(f"Wrong setting in the qos_overrides of {name}. {error}") from None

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

    def subscribed(self, activation: object) -> list[Topic]:
        with self._lock:
            if not self._is_current(activation):
                return []
            return [topic for topic in self._topics if self._publishers[topic.name].get_subscription_count()]

    def publish(self, activation: object, topic: Topic, segmented: Segmented) -> None:
        self.send(activation, topic, topic.message(segmented))

    def send(self, activation: object, topic: Topic, message: Any | None) -> None:
        with self._lock:
            if message is not None and self._is_current(activation):
                self._publishers[topic.name].publish(message)

    def _is_current(self, activation: object) -> bool:
        return activation is not None and activation is self.activation
