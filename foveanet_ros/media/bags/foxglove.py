"""Foxglove's camera messages, which a recording may hold as ROS messages, as JSON or as Protocol Buffers."""

import base64
import json
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from foveanet_ros.media.codecs.messages import COMPRESSED_VIDEO

RAW_IMAGE = "foxglove_msgs/msg/RawImage"
# Each type's fields after `timestamp`, in ROS's order, with their numbers in Protocol Buffers.
_FIELDS = {
    COMPRESSED_VIDEO: {"frame_id": 2, "data": 3, "format": 4},
    "foxglove_msgs/msg/CompressedImage": {"frame_id": 4, "data": 2, "format": 3},
    RAW_IMAGE: {"frame_id": 7, "width": 2, "height": 3, "encoding": 4, "step": 5, "data": 6},
}
_TEXTS = "frame_id", "format", "encoding"
_ROS_TYPES = {"data": "uint8[]", **dict.fromkeys(_TEXTS, "string")}
DEFINITIONS = {
    name: "builtin_interfaces/Time timestamp\n" + "".join(f"{_ROS_TYPES.get(key, 'uint32')} {key}\n" for key in fields)
    for name, fields in _FIELDS.items()
}
ENCODINGS = "json", "protobuf"


def read_fields(type_name: str, encoding: str, data: bytes) -> dict[str, Any]:
    """As ROS has them, but with `timestamp` as seconds and nanoseconds. Raises ValueError for a damaged message."""
    try:
        return _from_json(type_name, data) if encoding == "json" else _from_protobuf(type_name, data)
    except (DecodeError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(repr(error)) from None


def _from_json(type_name: str, data: bytes) -> dict[str, Any]:
    stored = json.loads(data)
    fields: dict[str, Any] = {}
    for key in _FIELDS[type_name].keys() & stored.keys() - {"data"}:
        fields[key] = str(stored[key]) if key in _TEXTS else int(stored[key])
    stamp = stored.get("timestamp") or {}
    fields["timestamp"] = int(stamp.get("sec", 0)), int(stamp.get("nsec", 0))
    return fields | {"data": np.frombuffer(base64.b64decode(stored["data"]), np.uint8)}


def _from_protobuf(type_name: str, data: bytes) -> dict[str, Any]:
    """A field that is zero or empty is left out."""
    stored = _by_number(data)
    fields = {key: stored[number] for key, number in _FIELDS[type_name].items() if number in stored}
    fields |= {key: fields[key].decode() for key in _TEXTS if key in fields}
    stamp = _by_number(stored.get(1, b""))
    fields["timestamp"] = int(stamp.get(1, 0)), int(stamp.get(2, 0))
    return fields | {"data": np.frombuffer(fields.get("data", b""), np.uint8)}


def _by_number(data: bytes) -> dict[int, Any]:
    return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(data))}
