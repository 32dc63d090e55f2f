"""One file of a bag, whatever its format, behind one interface."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

import apsw
from rosbags.interfaces import Connection
from rosbags.rosbag1 import Reader as Ros1Reader
from rosbags.rosbag2.storage_mcap import McapReader

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.media.bags.message import Channel, Counts, Message, zstd
from foveanet_ros.media.bags.parts import FILE_NAME
from foveanet_ros.media.bags.salvage import scan_mcap, scan_ros1
from foveanet_ros.media.bags.sqlite import SqliteStorage

# What parsers, decompressors and SQLite raise on damaged bytes has no closer common base.
Damage = Exception


class NoRoomError(FoveaNetError):
    """The temporary folder has failed. The bag is not at fault, so this stops a run."""


class Storage(Protocol):
    def counts(self) -> Counts:
        """Of a damaged file, as many as can be known."""

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Raises after the last readable message if the file is damaged."""


@contextmanager
def open_storage(path: Path) -> Iterator[Storage]:
    name = FILE_NAME.fullmatch(path.name.lower())
    assert name
    with ExitStack() as stack:
        if is_packed := name["wrapping"] in (".zstd", ".zst"):
            path = _unpack(path, stack)
        if name["format"] == "db3":
            with _needing_room(apsw.FullError):  # To sort messages that have no index.
                yield stack.enter_context(closing(SqliteStorage(path, is_packed)))
            return
        reader, scan = (Ros1Reader(path), scan_ros1) if name["format"] == "bag" else (McapReader(path), scan_mcap)
        storage: Storage = _Unindexed(path, scan)
        with suppress(Damage):
            reader.open()
            stack.callback(reader.close)
            # A whole MCAP file need not index its messages, and `rosbags` would then miss them.
            if isinstance(reader, Ros1Reader) or any(chunk.channel_count for chunk in reader.chunks):
                storage = _Indexed(reader)
        yield storage


def _unpack(path: Path, stack: ExitStack) -> Path:
    """The copy has no name, so it is gone however the process ends. A cut-off file gives a cut-off copy."""
    with _needing_room(OSError):
        copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    with zstd.open(path) as source, suppress(EOFError, zstd.ZstdError):
        while block := source.read1(2**20):
            with _needing_room(OSError):
                while block:
                    block = block[copy.write(block) :]
    return Path(f"/dev/fd/{copy.fileno()}")


@contextmanager
def _needing_room(failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failure as error:
        raise NoRoomError(
            f"A bag cannot be unpacked into {tempfile.tempdir or '$TMPDIR'} ({error}). "
            "Make room there, or set TMPDIR to a larger disk, and run the same command again."
        ) from None


def _channel(connection: Connection) -> Channel:
    return Channel.of(connection.topic, connection.msgtype, getattr(connection.ext, "serialization_format", "ros1"))


class _Indexed:
    def __init__(self, reader: Ros1Reader | McapReader) -> None:
        self._reader = reader
        self._channels = {connection.id: _channel(connection) for connection in reader.connections}

    def counts(self) -> Counts:
        counts = Counts()
        for connection in self._reader.connections:
            count = connection.msgcount
            if not count and isinstance(self._reader, McapReader):  # Its statistics need not count by channel.
                count = sum(chunk.channel_count.get(connection.id, 0) for chunk in self._reader.chunks)
            counts[self._channels[connection.id]] += count
        return counts

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        if connections := [connection for connection in self._reader.connections if connection.topic in topics]:
            for connection, time, data in self._reader.messages(connections):
                yield Message(*self._channels[connection.id], time, data)


class _Unindexed:
    def __init__(self, path: Path, scan: Callable[[BinaryIO], Iterator[Message]]) -> None:
        self._path, self._scan = path, scan

    def counts(self) -> Counts:
        counts = Counts()
        with self._path.open("rb") as file, suppress(Damage):
            counts.update(Channel(message.topic, message.type, message.encoding) for message in self._scan(file))
        return counts

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        with self._path.open("rb") as file:
            yield from (message for message in self._scan(file) if message.topic in topics)
