"""Finds a bag's cameras, and reads it across all its files."""

import errno
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from foveanet_ros.errors import FrameError
from foveanet_ros.media.bags.cameras import CameraReader, TopicContent, content_of, holds_pictures, is_supported
from foveanet_ros.media.bags.message import Channel, Message
from foveanet_ros.media.bags.parts import bag_files
from foveanet_ros.media.bags.storage import Damage, NoRoomError, Storage, open_storage
from foveanet_ros.media.recording import RecordingError, StampedFrame, Unreadable

_OUR_TOPICS = "/foveanet/"

log = logging.getLogger(__name__)


class NoCameraError(RecordingError):
    """The bag is whole, but it has nothing to segment."""


class Bag:
    """A ROS 2 folder or a single file. `chosen` narrows the cameras, but not the other topics."""

    def __init__(self, path: Path, chosen: Collection[str] = ()) -> None:
        self.path = path
        self.topics: dict[str, str] = {}  # The type of each that ROS 2 can carry, cameras or not.
        self._files = bag_files(path)
        self._frame_counts: Counter[str] = Counter()
        self._channels: dict[str, Channel] = {}  # These two are of the topics that hold pictures.
        self._contents: dict[str, TopicContent] = {}
        self._chosen = {topic.strip("/") for topic in chosen}
        for file in self._files:
            try:
                with open_storage(file) as storage:
                    self._survey(storage)
            except NoRoomError:
                raise
            except Damage:  # `messages` reports it.
                pass
        wanted = [topic for topic in sorted(self._frame_counts) if self._is_wanted(topic)]
        self._unsupported = [topic for topic in wanted if self._contents[topic] is TopicContent.UNSUPPORTED]
        self.cameras = {topic: self._frame_counts[topic] for topic in wanted if topic not in self._unsupported}
        if not self.cameras:
            raise self._no_camera()

    def messages(self, topics: Collection[str] | None = None) -> Iterator[Message | Unreadable]:
        """As recorded, of these topics or of all."""
        for file in self._files:
            try:
                with open_storage(file) as storage:
                    yield from storage.messages(self.topics if topics is None else topics)
            except NoRoomError:
                raise
            except Damage as error:
                yield _describe(file, error)

    def unread_cameras(self) -> Iterator[Unreadable]:
        """Those that were chosen but are missing, and those whose type is not supported."""
        for name in sorted(self._chosen - {topic.strip("/") for topic in (*self.cameras, *self._unsupported)}):
            yield Unreadable(f"/{name}", f"The bag has no such camera. {self._offer()}", frames=0)
        yield from map(self._refuse, self._unsupported)

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        yield from self.unread_cameras()
        readers = {topic: CameraReader(topic) for topic in self.cameras}
        for message in self.messages(self.cameras):
            if isinstance(message, Unreadable):
                yield message
            else:
                yield from readers[message.topic].read(message)
        for topic, count in self.cameras.items():
            yield from readers[topic].finish()
            if (lost := count - readers[topic].count) > 0:
                yield Unreadable(topic, f"{lost} of its {count} frames are in the damaged part.", lost)

    def _survey(self, storage: Storage) -> None:
        for channel, count in storage.counts().items():
            if channel.converts_to_cdr:
                self.topics[channel.topic] = channel.type
            if count and holds_pictures(channel):
                if channel.topic not in self._contents:
                    self._channels[channel.topic] = channel
                    self._contents[channel.topic] = _first_content(storage, channel)
                self._frame_counts[channel.topic] += count

    def _is_wanted(self, topic: str) -> bool:
        content = self._contents[topic]
        if self._chosen and topic.strip("/") not in self._chosen:
            return False
        if content is TopicContent.DEPTH:
            why = "holds depth"
        elif self._chosen:
            return True
        elif content is TopicContent.PROBABLY_DEPTH:
            why = "seems to hold depth as mono16. If it is a camera, name it with --topic"
        elif topic.startswith(_OUR_TOPICS):
            why = "the node made"
        elif content is TopicContent.UNSUPPORTED and (twin := self._readable_twin(topic)):
            why = f"repeats {twin}"
        else:
            return True
        log.info("%s: passing over %s, which %s.", self.path, topic, why)
        return False

    def _readable_twin(self, topic: str) -> str | None:
        """image_transport offers each camera in every form that is installed, and `record --all` takes them all."""
        base, _, transport = topic.rpartition("/")
        twins = (base, f"{base}/compressed") if transport == "theora" else ()
        return next((twin for twin in twins if twin in self._contents), None)

    def _refuse(self, topic: str) -> Unreadable:
        channel = self._channels[topic]
        reason = (
            f"{channel.type} as {channel.encoding} is not supported. Convert the topic to Image or CompressedImage, "
            "as image_transport's `republish` does, or leave it out by naming the other cameras with --topic."
        )
        return Unreadable(topic, reason, self._frame_counts[topic])

    def _no_camera(self) -> RecordingError:
        if problems := [*map(self._refuse, self._unsupported), *self.messages(())]:
            return RecordingError(f"{self.path} has no camera frame that can be read. {' '.join(map(str, problems))}")
        if self._chosen:
            return RecordingError(f"{self.path} has no camera /{' or /'.join(sorted(self._chosen))}. {self._offer()}")
        return NoCameraError(f"{self.path} has no camera. {self._offer()}")

    def _offer(self) -> str:
        names = [
            topic if content is TopicContent.PICTURES else f"{topic} ({content.value})"
            for topic, content in sorted(self._contents.items())
        ]
        return f"Its image topics: {', '.join(names) or 'none'}."


def _first_content(storage: Storage, channel: Channel) -> TopicContent:
    if not is_supported(channel):
        return TopicContent.UNSUPPORTED
    with suppress(Damage):
        for message in storage.messages([channel.topic]):
            with suppress(FrameError):
                return content_of(message)
    return TopicContent.PICTURES


def _describe(file: Path, error: Exception) -> Unreadable:
    """How many frames that costs is told for each camera."""
    if not file.exists():
        reason = "The bag lists this file, but it is missing. Copy the whole folder."
        return Unreadable(file.name, reason, frames=0)
    cause = error.__cause__ or error
    if isinstance(cause, OSError) and cause.errno not in (None, errno.EINVAL):  # A damaged offset gives EINVAL.
        return Unreadable(
            file.name, f"The file cannot be read just now ({cause.strerror}).", frames=0, is_temporary=True
        )
    reason = f"The file is cut off or damaged ({error}), so its later frames are lost. Copy it again if you can."
    return Unreadable(file.name, reason, frames=0)
