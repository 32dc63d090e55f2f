"""Writes ROS 2 bags that `ros2 bag play` plays."""

from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from foveanet_ros.media.bags.message import message_types

_NO_LIMIT = QosTime(0, 0)
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_NO_LIMIT,
    lifespan=_NO_LIMIT,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_NO_LIMIT,
    avoid_ros_namespace_conventions=False,
)


class BagWriter(Writer):
    """A context manager. MCAP in compressed chunks, since masks shrink to a hundredth, and the file stays seekable."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, version=8, storage_plugin=StoragePlugin.MCAP)  # Humble cannot read version 9.
        self.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._by_topic: dict[str, Connection] = {}

    def record(self, topic: str, time: int, message: Any, latched: bool = False) -> None:
        """`message` comes from `make`."""
        types, type_name = message_types(), message.__msgtype__
        if topic not in self._by_topic:
            qos = [_LATCHED] if latched else []
            self._by_topic[topic] = self.add_connection(topic, type_name, typestore=types, offered_qos_profiles=qos)
        self.write(self._by_topic[topic], time, types.serialize_cdr(message, type_name))
