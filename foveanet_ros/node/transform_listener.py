"""Fills a transform tree from /tf_static, and from /tf only while that is needed."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from foveanet_ros.ground.transforms import TF_MESSAGE, TransformTree
from foveanet_ros.node.clock import NeverExecuted
from foveanet_ros.node.inputs import waiting_messages
from foveanet_ros.ros.messages import message_type

_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_MOVING = QoSProfile(depth=500, reliability=ReliabilityPolicy.BEST_EFFORT)  # Which connects to any publisher.


class TransformListener:
    """/tf may bring hundreds of messages a second, and each would turn the executor. So they wait for `poll`."""

    def __init__(self, node: Node) -> None:
        self.tree = TransformTree()
        self._node = node
        self._static = self._subscribe("/tf_static", partial(self.tree.add, static=True), _STATIC)
        self._moving: Subscription | None = None

    def follow(self, needs_moving: bool) -> None:
        if needs_moving and not self._moving:
            callback = partial(self.tree.add, static=False)
            self._moving = self._subscribe("/tf", callback, _MOVING, callback_group=NeverExecuted())
        elif self._moving and not needs_moving:
            self._node.destroy_subscription(self._moving)
            self._moving = None
        self.poll()

    def poll(self) -> None:
        """Takes what has come. Only for the executor's thread."""
        if self._moving:
            for message in waiting_messages(self._moving):
                self.tree.add(message, static=False)

    def close(self) -> None:
        self.follow(needs_moving=False)
        self._node.destroy_subscription(self._static)

    def _subscribe(self, topic: str, callback: Callable[[Any], None], qos: QoSProfile, **options: Any) -> Subscription:
        no_events = SubscriptionEventCallbacks(use_default_callbacks=False)
        return self._node.create_subscription(
            message_type(TF_MESSAGE), topic, callback, qos, event_callbacks=no_events, **options
        )
