"""Finds a bag's cameras, and reads it across all its files."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from foveanet_ros.errors import FrameError
from foveanet_ros.media.bags.message import Message, message_types
from foveanet_ros.media.bags.storage import FILE_NAME, Damage, Storage, open_storage
from foveanet_ros.media.encodings import decode, is_depth
from foveanet_ros.media.recording import SECOND, RecordingError, StampedFrame, Unreadable, files_in

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_OUR_TOPICS = "/foveanet/"

log = logging.getLogger(__name__)


class NoCameraError(RecordingError):
    """The bag is whole, but it has nothing to segment."""


def bag_files(path: Path) -> list[Path]:
    """The files of the one bag at `path`, in order, with those that it lists but lacks. Empty if it is no bag."""
    if not path.is_dir():
        return [path] if FILE_NAME.fullmatch(path.name) else []
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError):
        metadata = yaml.safe_load((path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        listed = [path / Path(name).name for name in metadata["relative_file_paths"]]
        if any(file.exists() for file in listed) and all(FILE_NAME.fullmatch(file.name) for file in listed):
            return listed
    return _unlisted_files(path)


def _unlisted_files(folder: Path) -> list[Path]:
    """A recorder writes the metadata last. Until then its folder holds only files that are named after it."""
    part = re.compile(rf"({re.escape(folder.resolve().name)}(?:_\d+)?)\.(?:mcap|db3)(?:\.zstd)?")
    files: dict[str, Path] = {}
    for file in files_in(folder):
        if name := part.fullmatch(file.name):
            files.setdefault(name[1], file)  # Of x.db3 and x.db3.zstd, the second may be unfinished.
        elif not file.name.endswith(("metadata.yaml", "-wal", "-shm", "-journal")):
            return []
    return list(files.values())


class Bag:
    """A ROS 2 folder or a single file. `chosen` narrows the cameras, but not the other topics."""

    def __init__(self, path: Path, chosen: Collection[str] = ()) -> None:
        self.path = path
        self.topics: dict[str, str] = {}  # The type of each that ROS 2 can carry, cameras or not.
        self._files = bag_files(path)
        self._frame_counts: Counter[str] = Counter()
        self._is_depth: dict[str, bool] = {}
        self._chosen = {topic.strip("/") for topic in chosen}
        for file in self._files:
            with suppress(Damage), open_storage(file) as storage:  # `messages` reports it.
                self._survey(storage)
        self.cameras = {topic: self._frame_counts[topic] for topic in self._find_cameras()}
        if not self.cameras:
            raise self._no_camera()

    def messages(self, topics: Collection[str] | None = None) -> Iterator[Message | Unreadable]:
        """As recorded, of these topics or of all."""
        for file in self._files:
            try:
                with open_storage(file) as storage:
                    yield from storage.messages(self.topics if topics is None else topics)
            except Damage as error:
                yield Unreadable(file.name, _describe(file, error))

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        for name in sorted(self._chosen - {topic.strip("/") for topic in self.cameras}):
            yield Unreadable(f"/{name}", f"The bag has no such camera. {self._offer()}")
        seen: Counter[str] = Counter()
        for message in self.messages(self.cameras):
            if isinstance(message, Unreadable):
                yield message
                continue
            index = seen[message.topic]
            seen[message.topic] += 1
            try:
                image = message.deserialize()
                stamp = image.header.stamp.sec * SECOND + image.header.stamp.nanosec
                yield StampedFrame(decode(image), message.topic, index, message.time, stamp, image.header.frame_id)
            except FrameError as error:
                yield Unreadable(f"{message.topic}, frame {index}", str(error))
        for topic, count in self.cameras.items():
            if seen[topic] < count:
                yield Unreadable(topic, f"{count - seen[topic]} of its {count} frames are in the damaged part.")

    def _survey(self, storage: Storage) -> None:
        for (topic, type_name), count in storage.counts().items():
            if not storage.from_ros1 or type_name in message_types().types:
                self.topics[topic] = type_name
            if type_name in IMAGE_TYPES and count:
                self._frame_counts[topic] += count
                if topic not in self._is_depth:
                    self._is_depth[topic] = _starts_with_depth(storage, topic)

    def _find_cameras(self) -> Iterator[str]:
        for topic in sorted(self._frame_counts):
            if self._chosen and topic.strip("/") not in self._chosen:
                continue
            if self._is_depth[topic]:
                log.info("%s: passing over %s, which holds depth.", self.path, topic)
            elif topic.startswith(_OUR_TOPICS) and not self._chosen:
                log.info("%s: passing over %s, which the node made.", self.path, topic)
            else:
                yield topic

    def _no_camera(self) -> RecordingError:
        if damage := next(self.messages(()), None):
            return RecordingError(f"{self.path} has no camera frame that can be read. {damage}")
        if self._chosen:
            return RecordingError(f"{self.path} has no camera /{' or /'.join(sorted(self._chosen))}. {self._offer()}")
        return NoCameraError(f"{self.path} has no camera. {self._offer()}")

    def _offer(self) -> str:
        names = [f"{topic} (depth)" if self._is_depth[topic] else topic for topic in sorted(self._frame_counts)]
        return f"Its Image and CompressedImage topics: {', '.join(names) or 'none'}."


def _starts_with_depth(storage: Storage, topic: str) -> bool:
    with suppress(Damage):
        for message in storage.messages([topic]):
            with suppress(FrameError):
                return is_depth(message.deserialize())
    return False


def _describe(file: Path, error: Exception) -> str:
    if not file.exists():
        return "The bag lists this file, but it is missing. Copy the whole folder."
    if isinstance(error, OSError) and error.strerror:
        return f"The file cannot be read: {error.strerror}."
    return f"The file is cut off or damaged ({error}), so its later frames are lost. Copy it again if you can."
