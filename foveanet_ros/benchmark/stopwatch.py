"""The benchmark's two ends in ROS: a camera that times its masks and, run as a program, a node that only answers."""

import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.message_fields import header_message, image_fields
from foveanet_ros.observation import SECOND
from foveanet_ros.ros.messages import make
from foveanet_ros.timeline import USUAL_PERIOD
from foveanet_ros.topics import IMAGE

PATIENCE = 120.0  # Seconds for a node to start.
LOST_AFTER = 10.0  # Seconds for one frame.


class TimedCamera:
    """Its frames are reliable, as image_transport's are by default. Its stamps count frames, and not time."""

    def __init__(self, name: str, messages: Sequence[Any], refined: bool) -> None:
        self.messages = messages
        self.latencies: list[float] = []
        self.sent = self._stamp = 0
        self._waiting: dict[int, float] = {}
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        self._node = rclpy.create_node(name, start_parameter_services=False)
        self._publisher = self._node.create_publisher(type(messages[0]), f"/{name}/image_raw", 1)
        masks = "segmentation_refined" if refined else "segmentation"
        self._node.create_subscription(Image, f"/foveanet/{name}/{masks}", self._on_mask, 5)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)

    def connect(self) -> None:
        """Returns with the first mask."""
        give_up = time.perf_counter() + PATIENCE
        while not self.latencies:
            if time.perf_counter() > give_up:
                raise FoveaNetError(f"No mask came in {PATIENCE:g} s. Run `foveanet doctor`.")
            if listening := self._publisher.get_subscription_count():
                self._send(self.messages[0])
            self._spin(0.2 if listening else 0.01, lambda: bool(self.latencies))

    def exchange(self, message: Any) -> None:
        self._send(message)
        self._await_last()

    def run_freely(self, rate: float, seconds: float) -> None:
        start = time.perf_counter()
        for index, message in enumerate(islice(cycle(self.messages), math.ceil(rate * seconds))):
            self._spin(start + index / rate - time.perf_counter())
            self._send(message, 1 / rate)
        self._await_last()

    def forget(self) -> None:
        """Counts from here."""
        self.latencies, self.sent, self._waiting = [], 0, {}

    def close(self) -> None:
        self._node.destroy_node()
        rclpy.shutdown()

    def _send(self, message: Any, period: float = USUAL_PERIOD) -> None:
        self.sent += 1
        self._stamp += round(period * SECOND)
        message.header = header_message(self._stamp, "", make)
        self._waiting[self._stamp] = time.perf_counter()
        self._publisher.publish(message)

    def _on_mask(self, mask: Image) -> None:
        stamp = mask.header.stamp.sec * SECOND + mask.header.stamp.nanosec
        if (sent := self._waiting.pop(stamp, None)) is not None:
            self.latencies.append(time.perf_counter() - sent)

    def _await_last(self) -> None:
        self._spin(LOST_AFTER, lambda: self._stamp not in self._waiting)

    def _spin(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        """Takes a waiting mask even when there is no time left, so that a late camera still hears its masks."""
        end = time.perf_counter() + seconds
        while not until():
            self._executor.spin_once(max(0.0, end - time.perf_counter()))
            if time.perf_counter() >= end:
                return


def relay(camera: str) -> None:
    """Answers each frame with a blank mask of its size: the least that any rclpy node can take."""
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))  # rclpy's handler can leave `spin` asleep.
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node, mask = rclpy.create_node("relay"), Image()
    publisher = node.create_publisher(Image, f"/foveanet/{camera}/segmentation", 5)

    def answer(frame: Image) -> None:
        nonlocal mask
        if (mask.height, mask.width) != (frame.height, frame.width):
            mask = make(IMAGE, **image_fields(np.zeros((frame.height, frame.width), np.uint8), "mono8"))
        mask.header = frame.header
        publisher.publish(mask)

    node.create_subscription(Image, f"/{camera}/image_raw", answer, 1)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not signals:
        executor.spin_once(0.2)
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    relay(sys.argv[1])
