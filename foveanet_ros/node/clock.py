"""ROS time, read when it is needed."""

from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.time_source import CLOCK_TOPIC

from foveanet_ros.node.inputs import waiting_messages


class NeverExecuted(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class PolledClock:
    """A simulator ticks up to a thousand times a second, and each tick would turn the whole executor.

    So the executor leaves rclpy's subscription to /clock alone, and `now` takes the newest tick from it.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._topic = node.resolve_topic_name(CLOCK_TOPIC)
        self._group = NeverExecuted()

    @property
    def is_simulated(self) -> bool:
        return bool(self._node.get_parameter("use_sim_time").value)

    def now(self) -> int:
        """Nanoseconds, or 0 until the first tick of simulated time. Only for the executor's thread."""
        if self.is_simulated:
            for subscription in self._node.subscriptions:  # `use_sim_time` may have made a new one.
                if subscription.topic_name == self._topic:
                    # With Fast DDS, unread data also wakes whoever waits on the subscription's event handlers.
                    handlers: Any = subscription.event_handlers  # rclpy annotates this list as one handler.
                    for entity in (subscription, *handlers):
                        entity.callback_group = self._group
                    for tick in waiting_messages(subscription):
                        subscription.callback(tick)
        return int(self._node.get_clock().now().nanoseconds)
