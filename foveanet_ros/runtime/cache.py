"""The engine cache's files. One that does not match its checksum does not count."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

log = logging.getLogger(__name__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("FOVEANET_CACHE") or user_cache_path("foveanet")).expanduser()


def short_digest(*identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


class CacheFolder:
    """One for each pair of processor and library version. What the disk does not take stays in memory."""

    def __init__(self, platform: str) -> None:
        self.path = cache_folder() / re.sub(r"[^\w.]+", "-", platform).strip("-")
        self._unwritten: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        if (payload := self._unwritten.get(name)) is not None:
            return payload
        try:
            stored = (self.path / name).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def write(self, name: str, payload: bytes) -> None:
        """Call this inside `locked`."""
        partial = self.path / f"{name}.partial"
        try:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(self.path / name)
            self._unwritten.pop(name, None)
        except OSError as error:
            self._unwritten[name] = payload
            with suppress(OSError):
                partial.unlink()
            log.warning(
                "Cannot keep %s in %s (%s), so the next start builds it again. "
                "Make room there, or set FOVEANET_CACHE to a writable folder.",
                name,
                self.path,
                error.strerror,
            )

    @contextmanager
    def locked(self, name: str, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Lets in one thread of one process at a time. The system frees the lock of one that is killed."""
        lock = FileLock(self.path / f"{name}.lock")
        with suppress(OSError):  # Where we cannot lock we cannot write either, so there is no one to disturb.
            self.path.mkdir(parents=True, exist_ok=True)
            while not lock.is_locked:
                while_waiting()
                with suppress(Timeout):
                    lock.acquire(timeout=0.1)
        try:
            yield
        finally:
            lock.release()
