"""A recorded message, and the types that it can have."""

import struct
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from foveanet_ros.errors import FrameError
from foveanet_ros.media.bags import foxglove
from foveanet_ros.media.codecs.messages import FFMPEG_PACKET
from foveanet_ros.resources import resource

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_FFMPEG_FIELDS = "std_msgs/Header header", "int32 width", "int32 height", "string encoding", "uint64 pts", "uint8 flags"
_DEFINITIONS = {
    FFMPEG_PACKET: "\n".join([*_FFMPEG_FIELDS, "bool is_bigendian", "uint8[] data"]),
    **foxglove.DEFINITIONS,
}


@cache
def message_types() -> Typestore:
    """ROS 2's common messages, other packages' camera messages, and ours."""
    types = get_typestore(Stores.ROS2_JAZZY)
    for name, definition in _DEFINITIONS.items():
        types.register(get_types_from_msg(definition, name))
    for file in sorted(resource("msg").glob("*.msg")):
        types.register(get_types_from_msg(file.read_text(encoding="utf-8"), f"foveanet_ros/msg/{file.stem}"))
    for file in sorted(resource("msg").glob("upstream/*/*.msg")):
        types.register(get_types_from_msg(file.read_text(encoding="utf-8"), f"{file.parent.name}/msg/{file.stem}"))
    return types


def make(type_name: str, /, **fields: Any) -> Any:
    """`topics.Make` for bags. As in rclpy, a field that is left out is zero or empty, and numbers may be a list."""
    values = {}
    for name, description in message_types().fielddefs[type_name][1]:
        values[name] = _value(description, fields.pop(name, None))
    return message_types().types[type_name](**values, **fields)


def _value(description: Any, given: Any) -> Any:
    kind, details = description
    if kind == Nodetype.NAME:
        return make(details) if given is None else given
    if kind == Nodetype.BASE:
        return {"string": "", "bool": False}.get(details[0], 0) if given is None else given
    element, length = details
    if given is None:
        given = [_value(element, None) for _ in range(length)] if kind == Nodetype.ARRAY else []
    holds_numbers = element[0] == Nodetype.BASE and element[1][0] != "string"
    if holds_numbers and not isinstance(given, np.ndarray):
        return np.array(given, {"byte": "uint8", "char": "uint8"}.get(element[1][0], element[1][0]))
    return given


class Channel(NamedTuple):
    topic: str
    type: str  # As ROS 2 names it: sensor_msgs/msg/Image.
    encoding: str  # As MCAP names it: cdr, ros1, json, protobuf.

    @classmethod
    def of(cls, topic: str, stored_type: str, encoding: str) -> "Channel":
        package, _, name = stored_type.replace("foxglove.", "foxglove_msgs/").partition("/")
        return cls(topic, f"{package}/msg/{name}" if name and "/" not in name else stored_type, encoding)

    @property
    def converts_to_cdr(self) -> bool:
        if self.encoding in foxglove.ENCODINGS:
            return self.type in foxglove.DEFINITIONS
        return self.encoding == "cdr" or (self.encoding == "ros1" and self.type in message_types().types)


Counts = Counter[Channel]


@dataclass(frozen=True)
class Message:
    topic: str  # These three are its channel's.
    type: str
    encoding: str
    time: int  # Of receipt.
    data: bytes

    @property
    def from_ros1(self) -> bool:
        return self.encoding == "ros1"

    def cdr(self) -> bytes:
        """The bytes that a ROS 2 publisher takes as they are. Raises FrameError if the message is damaged."""
        with self._reporting_damage():
            if self.from_ros1:
                return bytes(message_types().ros1_to_cdr(self.data, self.type))
            if self.encoding in foxglove.ENCODINGS:
                return bytes(message_types().serialize_cdr(self.deserialize(), self.type))
            # CDR starts with a zero byte, so this tells a compressed message even in a file without its metadata.
            return zstd.decompress(self.data) if self.data.startswith(_ZSTD_MAGIC) else self.data

    def deserialize(self) -> Any:
        """For the types in `message_types`. An image's `data` is a view of the bytes."""
        with self._reporting_damage():
            if self.encoding not in foxglove.ENCODINGS:
                return message_types().deserialize_cdr(memoryview(self.cdr()), self.type)
            fields = foxglove.read_fields(self.type, self.encoding, self.data)
            seconds, nanoseconds = fields.pop("timestamp")
            stamp = make("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds)
            return make(self.type, timestamp=stamp, **fields)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (SerdeError, zstd.ZstdError, LookupError, ValueError, struct.error) as error:
            raise FrameError(f"The message is no valid {self.type} ({error}).") from None
