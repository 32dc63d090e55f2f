"""Built engines on disk. A file there is whole and checked, or it does not count."""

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


class EngineCache:
    """One folder for each pair of GPU and TensorRT version."""

    def __init__(self, platform: str) -> None:
        self.folder = cache_folder() / re.sub(r"[^\w.]+", "-", platform).strip("-")

    def read(self, name: str) -> bytes | None:
        try:
            stored = (self.folder / name).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def write(self, name: str, payload: bytes) -> bool:
        """Call this inside `building`. Returns whether the cache took it."""
        partial = self.folder / f"{name}.partial"
        try:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(self.folder / name)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            log.warning(
                "Cannot keep %s in %s (%s), so the next start builds it again. "
                "Make room there, or set FOVEANET_CACHE to a writable folder.",
                name,
                self.folder,
                error.strerror,
            )
            return False
        return True

    def discard(self, name: str) -> None:
        with suppress(OSError):
            (self.folder / name).unlink()

    @contextmanager
    def building(self, name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
        """Lets one process at a time build an engine. The system frees the lock of one that is killed."""
        lock = FileLock(self.folder / f"{name}.lock")
        with suppress(OSError):  # Where we cannot lock we cannot write either, so there is no one to disturb.
            self.folder.mkdir(parents=True, exist_ok=True)
            while not lock.is_locked:
                while_waiting()
                with suppress(Timeout):
                    lock.acquire(timeout=0.1)
        try:
            yield
        finally:
            lock.release()
