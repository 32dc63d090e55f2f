"""Writes the bags and videos that tests read, and reads back the bags that they get."""

import json
import shutil
import struct
from base64 import b64encode
from collections import defaultdict
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import yaml
from PIL import Image, MpoImagePlugin
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.recording import StampedFrame
from tests.media.packets import leave_real_time, repeatable

CAMERA = "/camera/image_raw"
MCAP_MAGIC = b"\x89MCAP0\r\n"
START = 1_700_000_000_123_456_789
PERIOD = 100_000_000
DELAY = 7_000_000  # From a frame's stamp to its receipt.
ORIENTATION = 0x0112  # EXIF's tag, which Ubuntu 22.04's Pillow has no name for.
needs_mpo = pytest.mark.skipif(MpoImagePlugin.MpoImageFile.format not in Image.SAVE_ALL, reason="needs Pillow 9.3")
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
FORMATS = [
    *("mcap", "mcap-storage", "mcap-message", "mcap-file", "sqlite3", "sqlite3-message", "sqlite3-file"),
    *("ros1", "ros1-bz2", "ros1-lz4"),
]


def noise(index, width=64, height=48):
    return np.random.default_rng(index).integers(0, 256, (height, width, 3), np.uint8)


def stamp(index):
    return START + index * PERIOD


def entry(index, pixels, topic=CAMERA, encoding="rgb8", **changes):
    """One Image, or with the encoding `png` or `jpeg` one CompressedImage."""
    if encoding in ("png", "jpeg"):
        fields = {"format": encoding, "data": cv2.imencode(f".{encoding}", pixels[..., ::-1])[1].reshape(-1)}
    else:
        height, width = pixels.shape[:2]
        data = pixels.reshape(-1).view(np.uint8)
        fields = {"height": height, "width": width, "step": len(data) // height, "is_bigendian": 0}
        fields |= {"encoding": encoding, "data": data}
    type_name = f"sensor_msgs/msg/{'CompressedImage' if 'format' in fields else 'Image'}"
    return SimpleNamespace(
        topic=topic, type=type_name, time=stamp(index) + DELAY, stamp=stamp(index), fields=fields | changes
    )


def noise_entries(count, width=64, height=48, first=0):
    return [entry(index, noise(index, width, height)) for index in range(first, first + count)]


def write_bag(path, entries, form="mcap"):
    """Gives the path of the bag. An entry may have `raw` bytes in place of its fields."""
    storage, _, compression = form.upper().partition("-")
    path.parent.mkdir(parents=True, exist_ok=True)
    if storage == "ROS1":
        path = path.with_name(path.name + ".bag")
        writer, types, serialize = rosbag1.Writer(path), ROS1, ROS1.serialize_ros1
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        types, serialize = ROS2, ROS2.serialize_cdr
        writer.set_compression(rosbag2.CompressionMode[compression or "NONE"], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for item in entries:
            if item.topic not in connections:
                connections[item.topic] = writer.add_connection(item.topic, item.type, typestore=types)
            time = types.types["builtin_interfaces/msg/Time"](*divmod(item.stamp, 10**9))
            header = types.types["std_msgs/msg/Header"](*[0] * (storage == "ROS1"), time, "optical")
            raw = getattr(item, "raw", None) or serialize(types.types[item.type](header, **item.fields), item.type)
            writer.write(connections[item.topic], item.time, raw)
    return path


def write_split_bag(path, parts, form="mcap"):
    """Laid out as `ros2 bag record --max-bag-size` does."""
    path.mkdir(parents=True)
    for number, entries in enumerate(parts):
        part = write_bag(path / f"{path.name}_{number}", entries, form)
        metadata = yaml.safe_load((part / "metadata.yaml").read_text())
        shutil.move(storage_file(part), path)
        shutil.rmtree(part)
    names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
    names[:] = [f"{path.name}_{number}.{names[0].partition('.')[2]}" for number in range(len(parts))]
    (path / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return path


def storage_file(bag):
    return bag if bag.is_file() else next(file for file in bag.iterdir() if file.name != "metadata.yaml")


def cut_off(file, fraction):
    data = file.read_bytes()
    file.write_bytes(data[: int(len(data) * fraction)])


def read_frames(bag, chosen=()):
    """Its frames, and what could not be read."""
    items = list(Bag(bag, chosen).frames())
    frames = [item for item in items if isinstance(item, StampedFrame)]
    return frames, [item for item in items if not isinstance(item, StampedFrame)]


def read_bag(path):
    """Each topic's (time, message) pairs. Uses only the definitions in the bag, and checks their hashes."""
    topics = defaultdict(list)
    with AnyReader([path]) as reader:
        for connection, time, raw in reader.messages():
            topics[connection.topic].append((time, reader.deserialize(raw, connection.msgtype)))
    return dict(topics)


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def mask_of(message):
    assert message.encoding == "mono8"
    return np.asarray(message.data).reshape(message.height, message.width)


def write_video(path, pictures, milliseconds=None, codec="libx264", pixels="yuv444p", rotation=0, sound=0.0, **options):
    """`sound` is the length in seconds of a silent track."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = pixels
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        if sound:
            track = container.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, int(8000 * sound)), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*track.encode(silence), *track.encode(None)])
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = milliseconds[index] if milliseconds else index * 100, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    leave_real_time()
    return path


def snapshot(folder):
    """The bytes of every visible file."""
    files = (file for file in folder.rglob("*") if file.is_file() and ".foveanet" not in file.parts)
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def write_mcap(path, messages, profile=""):
    """As tools other than rosbag2 may: (topic, schema's name, encoding, time, bytes) each, with no index."""

    def record(kind, *parts):
        return struct.pack("<BQ", kind, sum(map(len, parts))) + b"".join(parts)

    def text(value):
        return struct.pack("<I", len(value)) + value.encode()

    records, channels = [record(1, text(profile), text("test"))], {}
    for topic, schema, encoding, time, data in messages:
        if topic not in channels:
            key = channels[topic] = struct.pack("<H", len(channels) + 1)
            records += [record(3, key, text(schema), text(""), text(""))]
            records += [record(4, key, key, text(topic), text(encoding), text(""))]
        records.append(record(5, channels[topic], struct.pack("<IQQ", 0, time, time), bytes(data)))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join([MCAP_MAGIC, *records, record(15, bytes(4)), record(2, bytes(20)), MCAP_MAGIC]))
    return path


def cdr(*fields):
    """Packs (struct's code, number) pairs, strings and bytes, without the product's message definitions."""
    data = b""
    for field in fields:
        tail = field.encode() + b"\0" if isinstance(field, str) else field if isinstance(field, bytes) else None
        code, number = field if tail is None else ("I", len(tail))
        data += bytes(-len(data) % struct.calcsize(f"<{code}")) + struct.pack(f"<{code}", number) + (tail or b"")
    return b"\0\1\0\0" + data


def protobuf(fields):
    """From numbers to bytes, to ints as fixed32, and to dicts of ints as a message of varints."""

    def varint(number):
        return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])

    data = b""
    for number, value in fields.items():
        if isinstance(value, dict):
            value = b"".join(varint(key << 3) + varint(item) for key, item in value.items())
        is_int = isinstance(value, int)
        data += varint(number << 3 | 5) + struct.pack("<I", value) if is_int else varint(number << 3 | 2)
        data += b"" if is_int else varint(len(value)) + value
    return data


CARRIERS = ["CompressedImage", "ros1", "FFMPEGPacket", "CompressedVideo", "json", "protobuf"]


def carry(carrier, packets, format_name, topic=CAMERA):
    """Messages for `write_mcap`, from (index of the picture, bytes). They are received in this order."""
    messages = []
    for position, (index, data) in enumerate(packets):
        seconds, nanoseconds = divmod(stamp(index), 10**9)
        start = ("i", seconds), ("I", nanoseconds), "optical"
        is_picture = format_name in ("jpeg", "png")
        foxglove = "CompressedImage" if is_picture else "CompressedVideo"
        if carrier == "CompressedImage":
            parts = "sensor_msgs/msg/CompressedImage", "cdr", cdr(*start, format_name, data)
        elif carrier == "ros1":
            sized = [struct.pack("<I", len(item)) + item for item in (b"optical", format_name.encode(), data)]
            parts = (
                "sensor_msgs/CompressedImage",
                "ros1",
                struct.pack("<III", 0, seconds, nanoseconds) + b"".join(sized),
            )
        elif carrier == "FFMPEGPacket":
            fields = ("i", 64), ("i", 64), format_name, ("Q", index), ("B", 0), ("B", 0), data
            parts = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "cdr", cdr(*start, *fields)
        elif carrier == "CompressedVideo":
            parts = f"foxglove_msgs/msg/{foxglove}", "cdr", cdr(*start, data, format_name)
        elif carrier == "json":
            fields = {"timestamp": {"sec": seconds, "nsec": nanoseconds}, "frame_id": "optical", "format": format_name}
            parts = f"foxglove.{foxglove}", "json", json.dumps(fields | {"data": b64encode(data).decode()}).encode()
        else:
            values = zip((4, 2, 3) if is_picture else (2, 3, 4), (b"optical", data, format_name.encode()), strict=True)
            parts = f"foxglove.{foxglove}", "protobuf", protobuf({1: {1: seconds, 2: nanoseconds}, **dict(values)})
        messages.append((topic, *parts[:2], stamp(position) + DELAY, parts[2]))
    return messages


def compressed(pictures, format_name="png"):
    """Packets for `carry`."""
    return [(index, bytes(cv2.imencode(f".{format_name}", rgb[..., ::-1])[1])) for index, rgb in enumerate(pictures)]


def write_tracks(path, tracks, codec="libx264", prepare=lambda stream: None, lose=(), **options):
    """A track for each list of pictures, at 10 frames a second. `lose` leaves out packets by their place."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream(codec, rate=10, options=repeatable(options)) for _ in tracks]
        for stream, pictures in zip(streams, tracks, strict=True):
            stream.height, stream.width = pictures[0].shape[:2]
            stream.pix_fmt = "rgb8" if codec == "gif" else "yuv420p"
            prepare(stream)
        container.start_encoding()
        for stream, pictures in zip(streams, tracks, strict=True):
            frames = [av.VideoFrame.from_ndarray(picture, "rgb24") for picture in pictures]
            packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
            container.mux([packet for place, packet in enumerate(packets) if place not in lose])
    leave_real_time()
    return path


def write_pages(path, pictures, **options):
    first, *rest = map(Image.fromarray, pictures)
    first.save(path, save_all=True, append_images=rest, **options)
    return path
