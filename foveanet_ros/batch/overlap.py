"""Reading ahead of inference and writing behind it, each in a thread, with only a few frames in between."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

DEPTH = 3
Item = TypeVar("Item")


@contextmanager
def _helper_thread(name: str) -> Iterator[ThreadPoolExecutor]:
    thread = ThreadPoolExecutor(1, name)
    try:
        yield thread
    finally:
        thread.shutdown(cancel_futures=True)


@contextmanager
def read_ahead(items: Iterator[Item]) -> Iterator[Callable[[], Item | None]]:
    """Gives a function that takes the next item, or None after the last."""
    with _helper_thread("reader") as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(DEPTH))

        def take() -> Item | None:
            coming.append(thread.submit(next, items, None))
            return coming.popleft().result()

        yield take


@contextmanager
def write_behind() -> Iterator[Callable[..., None]]:
    """Gives a function that queues a call. Once one call has failed no other runs, and the error comes out here."""
    queued: deque[Future[None]] = deque()

    def call_after(previous: Future[None] | None, function: Callable[..., None], *arguments: Any) -> None:
        if previous:
            previous.result()
        function(*arguments)

    with _helper_thread("writer") as thread:

        def later(function: Callable[..., None], *arguments: Any) -> None:
            queued.append(thread.submit(call_after, queued[-1] if queued else None, function, *arguments))
            if len(queued) > DEPTH:
                queued.popleft().result()

        yield later
        if queued:
            queued[-1].result()
