"""Publishes a recording as a camera driver would."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import rclpy
from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header

from foveanet_ros.errors import FrameError
from foveanet_ros.media.bags.message import Message
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.encodings import decode
from foveanet_ros.media.recording import SECOND, Recording, RecordingError, StampedFrame, Unreadable
from foveanet_ros.replay.lockstep import Lockstep, spin_until
from foveanet_ros.replay.setup import camera_topics, ros_name
from foveanet_ros.ros.messages import make, message_type
from foveanet_ros.topics import IMAGE, image_fields

logger = logging.getLogger(__name__)

# Nothing else of a bag is played: on a vehicle, its other topics may be commands.
_COMPANIONS = ("sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage")
_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_CLOCK_PERIOD = 0.02
_PAUSE_BETWEEN_LOOPS = 0.1


class Cue(NamedTuple):
    topic: str  # As the recording names it.
    time: int
    message: Any  # Or its serialized bytes.
    stamp: Any = None  # Only a camera frame has one.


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
    def __init__(self, node: Node, recording: Recording, topic: str | None = None, clock: bool = False) -> None:
        """`topic` is where a video's or a folder's frames go. `clock` publishes the recording's time on /clock."""
        self.unreadable = 0
        self._node, self._recording = node, recording
        self._clock = node.create_publisher(Clock, "/clock", 10) if clock else None
        names = camera_topics(recording, topic)
        types = _playable_types(recording) if isinstance(recording, Bag) else dict.fromkeys(names, IMAGE)
        self._publishers = {
            source: node.create_publisher(
                message_type(type_name),
                names.get(source, ros_name(source)),
                _LATCHED if source.endswith("tf_static") else 10,
            )
            for source, type_name in types.items()
        }
        self.cameras = [self._publishers[camera] for camera in recording.cameras]

    def wait_for_subscriber(self) -> None:
        topics = " or ".join(camera.topic_name for camera in self.cameras)
        spin_until(self._node, lambda: any(c.get_subscription_count() for c in self.cameras), f"a reader of {topics}")

    def play(self, rate: float = 1.0, lockstep: Lockstep | None = None) -> Iterator[Cue]:
        """Plays once through, and yields after each frame. With `lockstep`, the node sets the pace instead."""
        due, last_time, frames = time.monotonic(), None, 0
        for cue in self._cues(checked=lockstep is not None):
            if not lockstep and last_time is not None:
                due += max(cue.time - last_time, 0) / SECOND / rate
                self._sleep_until(due, cue.time, rate)
            last_time = cue.time
            self._tell_time(cue.time)
            if cue.stamp is not None and not isinstance(cue.message, bytes) and not self._clock:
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

    def _cues(self, checked: bool) -> Iterator[Cue]:
        recording = self._recording
        for item in recording.messages(self._publishers) if isinstance(recording, Bag) else recording.frames():
            if isinstance(item, StampedFrame):
                yield _frame_cue(item)
            elif isinstance(item, Unreadable):
                self._report(item)
            else:
                try:
                    yield self._message_cue(item, checked)
                except FrameError as error:
                    self._report(Unreadable(f"{item.topic} at {item.time / SECOND:.3f} s", str(error)))

    def _message_cue(self, message: Message, checked: bool) -> Cue:
        if message.topic not in self._recording.cameras:
            return Cue(message.topic, message.time, message.cdr())
        image = message.deserialize()
        if checked:
            decode(image)  # The node would refuse it, and no mask would come.
        return Cue(message.topic, message.time, message.cdr(), image.header.stamp)

    def _report(self, unreadable: Unreadable) -> None:
        self.unreadable += 1
        logger.warning("Not played: %s", unreadable)

    def _sleep_until(self, due: float, time_then: int, rate: float) -> None:
        while (left := due - time.monotonic()) > _CLOCK_PERIOD:
            self._tell_time(time_then - round(left * rate * SECOND))
            time.sleep(_CLOCK_PERIOD)
        time.sleep(max(left, 0))

    def _tell_time(self, nanoseconds: int) -> None:
        if self._clock:
            self._clock.publish(Clock(clock=_time(nanoseconds)))


def _playable_types(bag: Bag) -> dict[str, str]:
    types = {}
    for topic, type_name in bag.topics.items():
        if topic in bag.cameras or (type_name in _COMPANIONS and not topic.startswith("/foveanet/")):
            try:
                message_type(type_name)
                types[topic] = type_name
            except ModuleNotFoundError:
                logger.info("Passing over %s, since %s is not installed.", topic, type_name)
    return types


def _frame_cue(stamped: StampedFrame) -> Cue:
    header = Header(stamp=_time(stamped.stamp), frame_id=stamped.frame_id)
    image = make(IMAGE, header=header, **image_fields(stamped.frame.rgb(), "rgb8"))
    return Cue(stamped.camera, stamped.time, image, header.stamp)


def _time(nanoseconds: int) -> Time:
    seconds, rest = divmod(nanoseconds, SECOND)
    return Time(sec=seconds, nanosec=rest)
