"""Hands work from the executor to a camera's thread."""

import threading
from typing import Generic, TypeVar

T = TypeVar("T")
HANDOVER_SECONDS = 0.001


class Mailbox(Generic[T]):
    """Holds only the newest item, so that no queue can form."""

    def __init__(self) -> None:
        self.dropped = 0
        self._item: T | None = None
        self._closed = self._taker_waits = False
        self._changed = threading.Condition()

    def put(self, item: T) -> None:
        with self._changed:
            self.dropped += self._item is not None
            self._item = item
            if self._taker_waits:
                # Gives the taker the GIL now, not after the executor has readied its next wait.
                self._changed.notify()
                self._changed.wait(HANDOVER_SECONDS)

    def put_back(self, item: T) -> None:
        """Returns an item that was taken, unless a newer one has come since."""
        with self._changed:
            self.put(item if self._item is None else self._item)

    def take(self) -> T | None:
        """Waits for an item. None once closed."""
        with self._changed:
            self._taker_waits = True
            self._changed.wait_for(lambda: self._item is not None or self._closed)
            item, self._item, self._taker_waits = self._item, None, False
            self._changed.notify()
            return None if self._closed else item

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
