"""Reads .db3 files. `rosbags` would refuse a cut-off one, and miss what a killed recorder leaves in `-wal`."""

import os
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import apsw

from foveanet_ros.media.bags.message import Channel, Counts, Message

_HEADER = struct.Struct(">16xH10xI")  # The size of a page, and their number.


class SqliteStorage:
    def __init__(self, path: Path, is_unpacked: bool) -> None:
        with path.open("rb") as file:
            page_size, pages = _HEADER.unpack(file.read(_HEADER.size))
        has_log = Path(f"{path}-wal").exists()
        self._cut_off = not has_log and path.stat().st_size < page_size * pages
        # Immutable, so that SQLite writes nothing beside the bag. But that would also hide the log.
        self._database = apsw.Connection(
            path.absolute().as_uri() + ("" if has_log else "?immutable=1"),
            flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI,
            vfs=_WHOLE_PAGES.NAME if self._cut_off or is_unpacked else None,
        )
        self._database.execute("PRAGMA writable_schema = ON")  # Lets it open a file that is shorter than it says.
        topics = self._rows("SELECT id, name, type FROM topics")
        self._topics = {key: Channel.of(name, kind, "cdr") for key, name, kind in topics}

    def counts(self) -> Counts:
        counts = Counts()
        with suppress(apsw.Error, KeyError):
            counts.update(self._topics[key] for (key,) in self._rows("SELECT topic_id FROM messages"))
        return counts

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        keys = ", ".join(str(key) for key, channel in self._topics.items() if channel.topic in topics)
        order = "id" if self._cut_off else "timestamp"  # The index of times may be in the part that is missing.
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({keys}) ORDER BY {order}"
        for key, time, data in self._rows(query):
            if not isinstance(time, int) or not isinstance(data, bytes):
                raise ValueError("a row holds no message")
            yield Message(*self._topics[key], time, data)
        if self._cut_off:
            raise EOFError("it is shorter than its header says")

    def close(self) -> None:
        self._database.close()

    def _rows(self, query: str) -> Iterator[Any]:
        return self._database.execute(query)


class _WholePages(apsw.VFS):
    """SQLite would fill a page that is half there with zeros, and so give a frame with wrong pixels.

    Nor would it open an unpacked copy, which has no name but a link in /dev/fd.
    """

    NAME = "foveanet-whole-pages"

    class File:
        """All that SQLite asks of an immutable database."""

        def __init__(self, path: str) -> None:
            self._file = os.open(path, os.O_RDONLY)

        def xRead(self, size: int, offset: int) -> bytes:
            return os.pread(self._file, size, offset)

        def xFileSize(self) -> int:
            size, (page_size, _) = os.fstat(self._file).st_size, _HEADER.unpack(self.xRead(_HEADER.size, 0))
            return int(size - size % page_size)

        def xFileControl(self, operation: int, pointer: int) -> bool:
            return False

        def xClose(self) -> None:
            os.close(self._file)

    def xFullPathname(self, name: str) -> str:
        return name

    def xOpen(self, name: Any, flags: list[int]) -> Any:
        return self.File(name.filename()) if flags[0] & apsw.SQLITE_OPEN_MAIN_DB else super().xOpen(name, flags)


_WHOLE_PAGES = _WholePages(_WholePages.NAME, base="")
