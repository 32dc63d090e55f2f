"""One camera's publishers. Only what has a subscriber is asked for, built and sent."""

import threading
from collections.abc import Collection

from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos_overriding_options import QoSOverridingOptions

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.ros.messages import message_type
from foveanet_ros.topics import TOPICS, Segmented, Topic

_DEPTH = 5


class Outputs:
    def __init__(self, node: Node, camera: str, topics: Collection[Topic]) -> None:
        self.activation: object = None
        self._node = node
        self._publishers: dict[str, Publisher] = {}
        self._lock = threading.Lock()  # Between the worker, which sends, and the executor, which deactivates.
        try:
            for topic in topics:
                self._publishers[topic.name] = node.create_publisher(
                    message_type(topic.type),
                    f"~/{camera}/{topic.name}",
                    _DEPTH,  # Reliable, which suits both kinds of subscriber.
                    qos_overriding_options=QoSOverridingOptions.with_default_policies(),
                    # The executor would visit each publisher's default handlers on every frame.
                    event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
                )
        except (RuntimeError, ParameterException) as error:
            self.close()
            raise FoveaNetError(f"Wrong setting in the qos_overrides of {camera}/{topic.name}. {error}") from None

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
            if activation is not self.activation:
                return []
            return [TOPICS[name] for name, publisher in self._publishers.items() if publisher.get_subscription_count()]

    def publish(self, activation: object, topic: Topic, segmented: Segmented) -> None:
        message = topic.message(segmented)
        with self._lock:
            if message is not None and activation is self.activation:
                self._publishers[topic.name].publish(message)
