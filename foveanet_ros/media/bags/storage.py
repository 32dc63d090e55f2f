"""One file of a bag, whatever its format, behind one interface."""

import re
import struct
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import apsw
from rosbags.rosbag1 import Reader as Ros1Reader
from rosbags.rosbag2.storage_mcap import McapReader

from foveanet_ros.media.bags.message import Message, zstd
from foveanet_ros.media.bags.salvage import scan_mcap, scan_ros1

FILE_NAME = re.compile(r"(?P<stem>.+)\.(?P<format>mcap|db3|bag)(?P<wrapping>\.zstd?|\.active)?", re.IGNORECASE)
# What parsers, decompressors and SQLite raise on damaged bytes has no closer common base.
Damage = Exception

Counts = Counter[tuple[str, str]]  # Messages, by topic and type.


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
            yield stack.enter_context(closing(_Sqlite(path)))
            return
        reader, scan = (Ros1Reader(path), scan_ros1) if name["format"] == "bag" else (McapReader(path), scan_mcap)
        try:
            reader.open()
        except Damage:
            storage: Storage = _Unindexed(path, scan)
        else:
            storage = _Indexed(stack.enter_context(closing(reader)))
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
        raise EOFError("it has no index")


class _Sqlite:
    """`rosbags` would refuse a cut-off file, and miss the messages that a killed recorder leaves in `-wal`."""

    from_ros1 = False

    def __init__(self, path: Path) -> None:
        # Immutable, so that SQLite writes nothing beside the bag, but that also hides the log.
        has_log = Path(f"{path}-wal").exists()
        uri = path.absolute().as_uri() + ("" if has_log else "?immutable=1")
        self._database = apsw.Connection(uri, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
        self._database.execute("PRAGMA writable_schema = ON")  # Lets it open a file that is shorter than it says.
        self._topics = {
            key: (name, type_name) for key, name, type_name in self._rows("SELECT id, name, type FROM topics")
        }
        with path.open("rb") as file:
            page_size, pages = struct.unpack(">16xH10xI", file.read(32))
        self._cut_off = not has_log and path.stat().st_size < page_size * pages

    def counts(self) -> Counts:
        counts = Counts()
        with suppress(apsw.Error):
            counts.update(
                self._topics[key] for (key,) in self._rows("SELECT topic_id FROM messages") if key in self._topics
            )
        return counts

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        keys = ", ".join(str(int(key)) for key, (name, _) in self._topics.items() if name in topics)
        order = "id" if self._cut_off else "timestamp"  # The index of times may be in the part that is missing.
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({keys}) ORDER BY {order}"
        for key, time, data in self._rows(query):
            yield Message(*self._topics[key], time, data)
        if self._cut_off:
            raise EOFError("it is shorter than its header says")

    def close(self) -> None:
        self._database.close()

    def _rows(self, query: str) -> Iterator[Any]:
        return self._database.execute(query)
