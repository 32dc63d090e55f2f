"""Reads bag files from the front, for when a crash has left them without the index that `rosbags` needs.

Both formats are a run of records, and a chunk holds more records. A scan raises when it meets the damage.
"""

import bz2
import struct
from collections.abc import Iterator
from io import BytesIO
from typing import Any, BinaryIO

from lz4.frame import LZ4FrameDecompressor

from foveanet_ros.media.bags.message import Channel, Message, zstd
from foveanet_ros.observation import SECOND

_LARGEST_RECORD = 2**31
# These give the start of a chunk whose end is missing.
_DECOMPRESSORS: dict[bytes, Any] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 2, 3, 4, 5, 6
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\x02", b"\x05", b"\x07"


def scan_mcap(file: BinaryIO) -> Iterator[Message]:
    """Follows https://mcap.dev/spec."""
    _expect(file, _MCAP_MAGIC)
    types: dict[int, str] = {}
    channels: dict[int, Channel] = {}
    for kind, record in _mcap_records(file):
        if kind == _MCAP_SCHEMA:
            (schema,) = _unpack(record, "<H")
            types[schema] = _sized(record).decode()
        elif kind == _MCAP_CHANNEL:
            channel, schema = _unpack(record, "<HH")
            topic, encoding = _sized(record).decode(), _sized(record).decode()
            channels[channel] = Channel.of(topic, types.get(schema, ""), encoding)
        elif kind == _MCAP_MESSAGE:
            channel, time = _unpack(record, "<H4xQ8x")
            yield Message(*channels[channel], time, record.read())
        elif kind == _MCAP_FOOTER:
            return
    raise EOFError("it has no footer")


def _mcap_records(file: BinaryIO) -> Iterator[tuple[int, BinaryIO]]:
    while (start := file.read(9)) and start[0]:  # A power cut can leave zeros.
        kind, size = struct.unpack("<BQ", start)
        if kind != _MCAP_CHUNK:
            yield kind, BytesIO(_take(file, size))
            continue
        _take(file, 28)  # Times, size and checksum.
        compression, (size,) = _sized(file), _unpack(file, "<Q")
        if compression:  # Otherwise its records simply follow.
            yield from _mcap_records(_decompressed(file, compression, size))


def scan_ros1(file: BinaryIO) -> Iterator[Message]:
    """Follows version 2.0 of the format."""
    _expect(file, _ROS1_MAGIC)
    connections: dict[bytes, Channel] = {}
    for header, data in _ros1_records(file):
        if header[b"op"] == _ROS1_CONNECTION:
            type_name = _ros1_fields(data)[b"type"].decode()
            connections[header[b"conn"]] = Channel.of(header[b"topic"].decode(), type_name, "ros1")
        elif header[b"op"] == _ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield Message(*connections[header[b"conn"]], seconds * SECOND + nanoseconds, data)
    raise EOFError("it has no index")


def _ros1_records(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    while start := file.read(4):
        header = _ros1_fields(_take(file, int.from_bytes(start, "little")))
        (size,) = _unpack(file, "<I")
        if header[b"op"] != _ROS1_CHUNK:
            yield header, _take(file, size)
        elif header[b"compression"] != b"none":  # Otherwise its records simply follow.
            # The recorder fills in the size when it ends the chunk.
            yield from _ros1_records(_decompressed(file, header[b"compression"], size or _LARGEST_RECORD))


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    fields, file = {}, BytesIO(data)
    while file.tell() < len(data):
        name, _, value = _sized(file).partition(b"=")
        fields[name] = value
    return fields


def _decompressed(file: BinaryIO, compression: bytes, size: int) -> BinaryIO:
    return BytesIO(_DECOMPRESSORS[compression]().decompress(file.read(min(size, _LARGEST_RECORD))))


def _expect(file: BinaryIO, magic: bytes) -> None:
    if file.read(len(magic)) != magic:
        raise ValueError("it does not start as a bag does")


def _take(file: BinaryIO, size: int) -> bytes:
    if size > _LARGEST_RECORD or len(data := file.read(size)) < size:
        raise EOFError("it ends inside a record")
    return data


def _unpack(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, _take(file, struct.calcsize(layout)))


def _sized(file: BinaryIO) -> bytes:
    return _take(file, *_unpack(file, "<I"))
