"""What the player publishes of a recording, and in which form."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from foveanet_ros.errors import FrameError
from foveanet_ros.media.bags.cameras import CameraReader
from foveanet_ros.media.bags.message import Message
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.codecs.messages import header_of, is_video
from foveanet_ros.media.encodings import decode
from foveanet_ros.media.recording import Recording, StampedFrame, Unreadable
from foveanet_ros.message_fields import header_message, image_fields
from foveanet_ros.observation import SECOND
from foveanet_ros.replay.setup import NODE_READS, lidar_topic
from foveanet_ros.ros.messages import is_installed, make
from foveanet_ros.topics import CAMERA_INFO, IMAGE

logger = logging.getLogger(__name__)

# Nothing else of a bag is played but its lidar: on a vehicle, its other topics may be commands.
_COMPANIONS = (CAMERA_INFO, "tf2_msgs/msg/TFMessage")


class Cue(NamedTuple):
    topic: str  # As the recording names it.
    time: int
    message: Any  # Or its serialized bytes.
    stamp: Any = None  # Only a camera frame has one.


class Cues:
    """A bag's cameras go out as they were recorded where the node can take that, and all others as rgb8."""

    def __init__(self, recording: Recording, frame_by_frame: bool) -> None:
        """With `frame_by_frame`, each frame must give a mask before the next, which a video packet need not."""
        self.types = dict.fromkeys(recording.cameras, IMAGE)  # Of each topic that is published.
        self._recording, self._frame_by_frame = recording, frame_by_frame
        self._decoded = list(recording.cameras)
        if isinstance(recording, Bag):
            self._decoded = [camera for camera in recording.cameras if self._needs_decoding(recording, camera)]
            as_recorded = [camera for camera in recording.cameras if camera not in self._decoded]
            self.types |= {topic: recording.topics[topic] for topic in (*as_recorded, *_companions(recording))}

    def __iter__(self) -> Iterator[Cue | Unreadable]:
        recording = self._recording
        return self._of_bag(recording) if isinstance(recording, Bag) else _frame_cues(recording.frames())

    def _needs_decoding(self, bag: Bag, camera: str) -> bool:
        type_name = bag.topics[camera]
        if type_name not in NODE_READS or not is_installed(type_name):
            return True
        return self._frame_by_frame and type_name != IMAGE and _sends_video(bag, camera)

    def _of_bag(self, bag: Bag) -> Iterator[Cue | Unreadable]:
        yield from bag.unread_cameras()
        readers = {camera: CameraReader(camera) for camera in self._decoded}
        for message in bag.messages(self.types):
            if isinstance(message, Unreadable):
                yield message
            elif message.topic in readers:
                yield from _frame_cues(readers[message.topic].read(message))
            else:
                yield self._as_recorded(message)
        for reader in readers.values():
            yield from _frame_cues(reader.finish())

    def _as_recorded(self, message: Message) -> Cue | Unreadable:
        try:
            if message.topic not in self._recording.cameras:
                return Cue(message.topic, message.time, message.cdr())
            image = message.deserialize()
            if self._frame_by_frame:
                decode(image)  # The node would refuse it, and no mask would come.
            stamp, _ = header_of(image)
            return Cue(message.topic, message.time, message.cdr(), stamp)
        except FrameError as error:
            return Unreadable(f"{message.topic} at {message.time / SECOND:.3f} s", str(error))


def _companions(bag: Bag) -> Iterator[str]:
    if lidar := lidar_topic(bag):
        yield lidar
    for topic, type_name in bag.topics.items():
        if type_name in _COMPANIONS and not topic.startswith("/foveanet/"):
            if is_installed(type_name):
                yield topic
            else:
                logger.info("Passing over %s, since %s is not installed.", topic, type_name)


def _sends_video(bag: Bag, camera: str) -> bool:
    for message in bag.messages([camera]):
        if isinstance(message, Message):
            with suppress(FrameError):
                return is_video(message.deserialize())
    return False


def _frame_cues(frames: Iterable[StampedFrame | Unreadable]) -> Iterator[Cue | Unreadable]:
    for stamped in frames:
        if isinstance(stamped, Unreadable):
            yield stamped
        else:
            header = header_message(stamped.stamp, stamped.frame_id, make)
            image = make(IMAGE, header=header, **image_fields(stamped.frame.rgb(), "rgb8"))
            yield Cue(stamped.camera, stamped.time, image, header.stamp)
