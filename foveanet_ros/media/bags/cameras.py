"""Which of a bag's topics are cameras, and how one camera's messages become frames."""

import re
from collections import deque
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

from foveanet_ros.errors import FrameError
from foveanet_ros.media.bags import foxglove
from foveanet_ros.media.bags.message import Channel, Message, make
from foveanet_ros.media.codecs.decoder import Decoded, Skipped
from foveanet_ros.media.codecs.messages import FFMPEG_PACKET, PacketDecoder, header_of, is_video
from foveanet_ros.media.encodings import decode, is_depth
from foveanet_ros.media.recording import StampedFrame, Unreadable
from foveanet_ros.media.sensor_range import SensorRange
from foveanet_ros.observation import SECOND

CAMERA_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", FFMPEG_PACKET, *foxglove.DEFINITIONS
_OTHER_PICTURES = re.compile(
    r"(?<!Disparity)(?<!Depth)(?<!Range)Image$|Video(Frame|Packet|Stream)?$|(?i:theora|h26[45]|ffmpeg).*Packet$"
)
_DEPTH_NAME = re.compile(r"depth|disparity|(^|/)(range|distance)(_image|$)", re.IGNORECASE)
_LIGHT_NAME = re.compile(r"(?<![a-z])(ir|infra[a-z]*|thermal|amplitude|intensity|mono)(?![a-z])", re.IGNORECASE)


class TopicContent(Enum):
    PICTURES = "pictures"
    DEPTH = "depth"
    PROBABLY_DEPTH = "probably depth"
    UNSUPPORTED = "unsupported"


def holds_pictures(channel: Channel) -> bool:
    return channel.type in CAMERA_TYPES or bool(_OTHER_PICTURES.search(channel.type))


def is_supported(channel: Channel) -> bool:
    return channel.type in CAMERA_TYPES and channel.converts_to_cdr


def content_of(message: Message) -> TopicContent:
    """Raises FrameError if the message is damaged."""
    image = message.deserialize()
    if is_video(image):
        return TopicContent.PICTURES
    if is_depth(image):
        return TopicContent.DEPTH
    # Some drivers call depth `mono16`, as others call a grey camera, so only the names tell.
    is_mono16 = (getattr(image, "encoding", "") or getattr(image, "format", "")).lower().startswith("mono16")
    if is_mono16 and _DEPTH_NAME.search(f"{header_of(image)[1]}/{message.topic}"):
        after_depth = _DEPTH_NAME.split(message.topic)[-1]  # As in /depth_camera/ir/image_raw.
        return TopicContent.PICTURES if _LIGHT_NAME.search(after_depth) else TopicContent.PROBABLY_DEPTH
    return TopicContent.PICTURES


class _Sent(NamedTuple):
    number: int
    stamp: int = 0
    frame_id: str = ""


class CameraReader:
    """Takes every message of one topic, in order."""

    def __init__(self, topic: str) -> None:
        self.count = 0
        self._topic = topic
        self._sensor = SensorRange()
        self._packets: PacketDecoder[_Sent] = PacketDecoder()
        self._times: deque[int] = deque()  # Of the packets that the decoder holds.

    def read(self, message: Message) -> Iterator[StampedFrame | Unreadable]:
        sent = _Sent(self.count)
        self.count += 1
        self._times.append(message.time)
        try:
            image = message.deserialize()
            stamp, frame_id = header_of(image)
            sent = _Sent(sent.number, stamp.sec * SECOND + stamp.nanosec, frame_id)
            if not is_video(image):
                frame = decode(_as_image(image) if message.type == foxglove.RAW_IMAGE else image, self._sensor)
                yield StampedFrame(frame, self._topic, sent.number, self._times.pop(), sent.stamp, frame_id)
                return
            outcomes = self._packets.decode(image, sent)
        except FrameError as error:
            outcomes = self._packets.skip(sent, str(error))
        if len(self._times) > len(outcomes) + self._packets.held:  # It held no picture.
            self._times.pop()
        yield from self._frames(outcomes)

    def finish(self) -> Iterator[StampedFrame | Unreadable]:
        return self._frames(self._packets.finish())

    def _frames(self, outcomes: list[Decoded[_Sent]]) -> Iterator[StampedFrame | Unreadable]:
        for outcome in outcomes:
            # B-frames arrive out of order. Taking the times in turn makes the results play in the order of showing.
            sent, time = outcome.label, self._times.popleft()
            if isinstance(outcome, Skipped):
                yield Unreadable(f"{self._topic}, frame {sent.number}", outcome.reason)
            else:
                yield StampedFrame(outcome.frame(), self._topic, sent.number, time, sent.stamp, sent.frame_id)


def _as_image(raw: Any) -> Any:
    fields = {name: getattr(raw, name) for name in ("width", "height", "encoding", "step", "data")}
    return make("sensor_msgs/msg/Image", **fields)
