"""Publishes a recording as a camera driver would."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock

from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.recording import Recording, RecordingError, Unreadable
from foveanet_ros.observation import SECOND
from foveanet_ros.replay.cues import Cue, Cues
from foveanet_ros.replay.lockstep import Lockstep, spin_until
from foveanet_ros.replay.setup import camera_topics, ros_name
from foveanet_ros.ros.messages import message_type

logger = logging.getLogger(__name__)

_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_CLOCK_PERIOD = 0.02
_PAUSE_BETWEEN_LOOPS = 0.1
_LONGEST_DELAY = 2 * SECOND  # A longer step back is a jump of the recorder's own clock.


@contextmanager
def running_node(name: str) -> Iterator[Node]:
    """Ctrl-C raises KeyboardInterrupt, as in any other command."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node(name, start_parameter_services=False)
    try:
        yield node
    finally:
        node.destroy_node()
        rclpy.shutdown()


class Player:
    def __init__(
        self,
        node: Node,
        recording: Recording,
        topic: str | None = None,
        clock: bool = False,
        frame_by_frame: bool = False,
    ) -> None:
        """`topic` is where a video's or a folder's frames go. `clock` publishes the recording's time on /clock.

        Only with `frame_by_frame` may `play` be given a lockstep.
        """
        self.unreadable = 0
        self._node, self._recording = node, recording
        self._clock = node.create_publisher(Clock, "/clock", 10) if clock else None
        names = camera_topics(recording, topic)
        self._cues = Cues(recording, frame_by_frame)
        self._publishers = {
            source: node.create_publisher(
                message_type(type_name),
                names.get(source, ros_name(source)),
                _LATCHED if source.endswith("tf_static") else 10,
            )
            for source, type_name in self._cues.types.items()
        }
        self.cameras = [self._publishers[camera] for camera in recording.cameras]

    def wait_for_subscriber(self) -> None:
        topics = " or ".join(camera.topic_name for camera in self.cameras)
        spin_until(self._node, lambda: any(c.get_subscription_count() for c in self.cameras), f"a reader of {topics}")

    def play(self, rate: float = 1.0, lockstep: Lockstep | None = None) -> Iterator[Cue]:
        """Plays once through, and yields after each frame. With `lockstep`, the node sets the pace instead."""
        due, last_time, frames = time.monotonic(), None, 0
        for cue in self._in_order():
            if not lockstep and last_time is not None:
                due += max(cue.time - last_time, 0) / SECOND / rate
                self._sleep_until(due, cue.time, rate)
            last_time = cue.time
            self._tell_time(cue.time)
            if cue.stamp is not None and not (self._clock or isinstance(self._recording, Bag)):
                cue = cue._replace(stamp=self._node.get_clock().now().to_msg())
                cue.message.header.stamp = cue.stamp
            if lockstep and cue.stamp is not None:
                lockstep.send(self._publishers[cue.topic], cue.message, cue.stamp)
            else:
                self._publishers[cue.topic].publish(cue.message)
            if cue.stamp is not None:
                frames += 1
                yield cue
        if not frames:
            raise RecordingError(f"{self._recording.path} has no frame that can be read.")
        time.sleep(_PAUSE_BETWEEN_LOOPS)

    def flush(self) -> None:
        """Without this, the last frames of a short recording could end with the process."""
        for camera in self.cameras:
            camera.wait_for_all_acked(Duration(seconds=5))

    def _in_order(self) -> Iterator[Cue]:
        """Names what is unreadable. A frame that a decoder has held back does not turn the clock back."""
        latest = 0
        for cue in self._cues:
            if isinstance(cue, Unreadable):
                self.unreadable += 1
                logger.warning("Not played: %s", cue)
                continue
            if not latest - _LONGEST_DELAY < cue.time < latest:
                latest = cue.time
            yield cue._replace(time=latest)

    def _sleep_until(self, due: float, time_then: int, rate: float) -> None:
        while (left := due - time.monotonic()) > _CLOCK_PERIOD:
            self._tell_time(time_then - round(left * rate * SECOND))
            time.sleep(_CLOCK_PERIOD)
        time.sleep(max(left, 0))

    def _tell_time(self, nanoseconds: int) -> None:
        if self._clock:
            self._clock.publish(Clock(clock=_time(nanoseconds)))


def _time(nanoseconds: int) -> Time:
    seconds, rest = divmod(nanoseconds, SECOND)
    return Time(sec=seconds, nanosec=rest)
