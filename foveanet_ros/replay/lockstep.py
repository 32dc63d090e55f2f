"""Sends one frame at a time and waits for its masks, so that the node drops none."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.ros.messages import message_type
from foveanet_ros.topics import CLASSES, TOPICS

logger = logging.getLogger(__name__)

_INFO = TOPICS["info"].type  # The node sends it after a frame's last mask.
_QUIET_SECONDS = 10.0
_SWITCH_SECONDS = 3.0


def spin_until(node: Node, done: Callable[[], object], what: str, timeout: float = math.inf) -> None:
    """Says what it is waiting for if that takes a while."""
    start, said = time.monotonic(), False
    while not done():
        waited = time.monotonic() - start
        if waited > timeout:
            raise FoveaNetError(f"Waited {timeout:g} s for {what}. See the node's log, or raise --timeout.")
        if waited > _QUIET_SECONDS and not said:
            logger.info("Waiting for %s.", what)
            said = True
        rclpy.spin_once(node, timeout_sec=0.1)


class Lockstep:
    def __init__(self, node: Node, cameras: Sequence[Publisher], timeout: float) -> None:
        """Returns once a FoveaNet node reads all `cameras`, and knows of every subscription that `node` has."""
        self.info: Any = None  # About the last frame.
        self.latency = 0.0  # Seconds from publishing the last frame to receiving its info.
        self._node, self._timeout = node, timeout
        self._stamp = (0, 0)

        # DDS announces endpoints in order, and the node makes its classes' publisher last. So once that is seen, so
        # are its cameras; and once it answers our last subscription, it knows all the earlier ones.
        self._wait(lambda: self._published(CLASSES), "a FoveaNet node")
        for topic in self._published(_INFO):
            node.create_subscription(message_type(_INFO), topic, self._on_info, 10)
        answers: list[Any] = []
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        for topic in self._published(CLASSES):
            node.create_subscription(message_type(CLASSES), topic, answers.append, latched)
        self._wait(lambda: answers, "the node's classes")
        for camera in cameras:
            self._connect(camera)

    def send(self, camera: Publisher, message: Any, stamp: Any) -> None:
        self.info, self._stamp = None, (stamp.sec, stamp.nanosec)
        sent = time.perf_counter()
        camera.publish(message)
        self._wait(lambda: self.info, f"the mask of a frame on {camera.topic_name}")
        self.latency = time.perf_counter() - sent

    def _connect(self, camera: Publisher) -> None:
        """The node reads best effort until it has seen that we are reliable, or for good if it is told to."""
        self._wait(camera.get_subscription_count, f"the node to read {camera.topic_name}")
        give_up = time.monotonic() + _SWITCH_SECONDS

        def is_reliable() -> bool:
            readers = self._node.get_subscriptions_info_by_topic(camera.topic_name)
            return any(reader.qos_profile.reliability == ReliabilityPolicy.RELIABLE for reader in readers)

        spin_until(self._node, lambda: is_reliable() or time.monotonic() > give_up, "a reliable reader")

    def _on_info(self, info: Any) -> None:
        if (info.header.stamp.sec, info.header.stamp.nanosec) == self._stamp:
            self.info = info

    def _published(self, type_name: str) -> list[str]:
        topics = self._node.get_topic_names_and_types()
        return [topic for topic, types in topics if type_name in types and self._node.count_publishers(topic)]

    def _wait(self, done: Callable[[], object], what: str) -> None:
        spin_until(self._node, done, what, self._timeout)
