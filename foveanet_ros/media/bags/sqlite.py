"""Reads .db3 files. `rosbags` would refuse a cut-off one, and miss what a killed recorder leaves in `-wal`."""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import apsw

from foveanet_ros.media.bags.message import Counts, Message

_HEADER = struct.Struct(">16xH10xI")  # The size of a page, and their number.


class SqliteStorage:
    from_ros1 = False

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            page_size, pages = _HEADER.unpack(file.read(_HEADER.size))
        has_log = Path(f"{path}-wal").exists()
        self._cut_off = not has_log and path.stat().st_size < page_size * pages
        # Immutable, so that SQLite writes nothing beside the bag. But that would also hide the log.
        self._database = apsw.Connection(
            path.absolute().as_uri() + ("" if has_log else "?immutable=1"),
            flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI,
            vfs=_WHOLE_PAGES.NAME if self._cut_off else None,
        )
        self._database.execute("PRAGMA writable_schema = ON")  # Lets it open a file that is shorter than it says.
        self._topics = {key: (name, kind) for key, name, kind in self._rows("SELECT id, name, type FROM topics")}

    def counts(self) -> Counts:
        counts = Counts()
        with suppress(apsw.Error, KeyError):
            counts.update(self._topics[key] for (key,) in self._rows("SELECT topic_id FROM messages"))
        return counts

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        keys = ", ".join(str(key) for key, (name, _) in self._topics.items() if name in topics)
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
    """SQLite would fill a page that is half there with zeros, and so give a frame with wrong pixels."""

    NAME = "foveanet-whole-pages"

    class File(apsw.VFSFile):
        def xFileSize(self) -> int:
            size, (page_size, _) = super().xFileSize(), _HEADER.unpack(self.xRead(_HEADER.size, 0))
            return int(size - size % page_size)

    def xOpen(self, name: Any, flags: list[int]) -> apsw.VFSFile:
        return self.File("", name, flags)


_WHOLE_PAGES = _WholePages(_WholePages.NAME, base="")
