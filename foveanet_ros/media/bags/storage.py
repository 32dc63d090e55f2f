"""One file of a bag, whatever its format, behind one interface."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from rosbags.rosbag1 import Reader as Ros1Reader
from rosbags.rosbag2.storage_mcap import McapReader

from foveanet_ros.media.bags.message import Counts, Message, zstd
from foveanet_ros.media.bags.salvage import scan_mcap, scan_ros1
from foveanet_ros.media.bags.sqlite import SqliteStorage

FILE_NAME = re.compile(r"(?P<stem>.+)\.(?P<format>mcap|db3|bag)(?P<wrapping>\.zstd?|\.active)?", re.IGNORECASE)
# What parsers, decompressors and SQLite raise on damaged bytes has no closer common base.
Damage = Exception


def part_name(file: Path) -> str:
    """The same for x.db3 and x.db3.zstd, which hold the same messages."""
    name = FILE_NAME.fullmatch(file.name)
    return f"{name['stem']}.{name['format']}" if name else file.name


class Storage(Protocol):
    from_ros1: bool

    def counts(self) -> Counts:
        """Of a damaged file, as many as can be known."""

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Raises after the last readable message if the file is damaged."""


@contextmanager
def open_storage(path: Path) -> Iterator[Storage]:
    name = FILE_NAME.fullmatch(path.name.lower())
    assert name
    with ExitStack() as stack:
        if name["wrapping"] in (".zstd", ".zst"):
            path = _decompress(path, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="foveanet-"))))
        if name["format"] == "db3":
            yield stack.enter_context(closing(SqliteStorage(path)))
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


def _decompress(path: Path, folder: Path) -> Path:
    """A cut-off file gives a cut-off copy, which is then read as any other."""
    copy = folder / "bag"
    with zstd.open(path) as source, copy.open("wb") as target, suppress(EOFError, zstd.ZstdError):
        while block := source.read1(2**20):
            target.write(block)
    return copy


class _Indexed:
    def __init__(self, reader: Ros1Reader | McapReader) -> None:
        self._reader = reader
        self.from_ros1 = isinstance(reader, Ros1Reader)

    def counts(self) -> Counts:
        counts = Counts()
        for connection in self._reader.connections:
            counts[connection.topic, connection.msgtype] += connection.msgcount
        return counts

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        if connections := [connection for connection in self._reader.connections if connection.topic in topics]:
            for connection, time, data in self._reader.messages(connections):
                yield Message(connection.topic, connection.msgtype, time, data, self.from_ros1)


class _Unindexed:
    def __init__(self, path: Path, scan: Callable[[BinaryIO], Iterator[Message]]) -> None:
        self._path, self._scan = path, scan
        self.from_ros1 = scan is scan_ros1

    def counts(self) -> Counts:
        counts = Counts()
        with self._path.open("rb") as file, suppress(Damage):
            counts.update((message.topic, message.type) for message in self._scan(file))
        return counts

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        with self._path.open("rb") as file:
            yield from (message for message in self._scan(file) if message.topic in topics)
