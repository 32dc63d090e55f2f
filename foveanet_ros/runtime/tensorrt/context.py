"""The CUDA context: on which thread it is current, when its objects are freed, and whether it still works."""

import re
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from foveanet_ros.errors import BackendError, DeviceLostError

NON_BLOCKING = 1  # A stream that does not wait for the default stream.


class GpuCallError(BackendError):
    """A CUDA or TensorRT call failed, and not for lack of memory."""


class PrimaryContext:
    """The context that TensorRT works in. Every call to the GPU stands inside `current` or `setup`."""

    def __init__(self, cuda: Any, device: Any) -> None:
        self._cuda = cuda
        self._context = device.retain_primary_context()
        self._setup_lock = threading.Lock()
        self._unused: deque[Callable[[], object]] = deque()
        self._lost = ""
        with self._pushed():
            self._idle_stream = Handle(self, cuda.Stream(NON_BLOCKING))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes the context current on this thread, and tells what kind of failure ended the block."""
        if self._lost:
            raise DeviceLostError(self._lost)
        try:
            with self._pushed():
                yield
        except (self._cuda.Error, GpuCallError) as error:
            if not self._lost and not self._still_works():
                self._lost = f"The GPU failed ({error}), and CUDA recovers from that only in a new process."
            if self._lost:
                raise DeviceLostError(self._lost) from error
            if re.search("out ?of ?memory", str(error), re.IGNORECASE):
                raise BackendError(
                    f"The GPU has no memory left ({error}). Stop other programs, or use fewer cameras."
                ) from error
            if isinstance(error, GpuCallError):
                raise
            raise GpuCallError(f"The GPU failed ({error}). Run `foveanet verify`.") from error

    @contextmanager
    def setup(self) -> Iterator[None]:
        """`current`, for allocating and capturing. Nothing is freed meanwhile, since that can spoil a capture."""
        try:
            with self._setup_lock, self.current():
                yield
        finally:
            self._free_unused()

    def free_after(self, owner: object, free: Callable[[], object]) -> None:
        """Calls `free` once `owner` is gone: in this context, outside `setup`, and with no work under way.

        The garbage collector may drop an owner on any thread and at any moment.
        """
        weakref.finalize(owner, self._discard, free)

    def _discard(self, free: Callable[[], object]) -> None:
        self._unused.append(free)
        self._free_unused()

    def _free_unused(self) -> None:
        while self._unused and self._setup_lock.acquire(blocking=False):  # Whoever holds the lock comes here next.
            try:
                with self.current():
                    count = len(self._unused)
                    self._cuda.Context.synchronize()
                    for _ in range(count):
                        self._unused.popleft()()
            except BackendError:  # The next call reports it.
                return
            finally:
                self._setup_lock.release()

    def _still_works(self) -> bool:
        """After a fatal error, such as an illegal address, even a wait for nothing fails."""
        try:
            with self._pushed():
                self._idle_stream.native.synchronize()
        except self._cuda.Error:
            return False
        return True

    @contextmanager
    def _pushed(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()


class Handle:
    """Holds the only reference to a PyCUDA or TensorRT object, so that its destructor runs where that is safe."""

    def __init__(self, context: PrimaryContext, native: Any) -> None:
        self._reference = [native]
        context.free_after(self, self._reference.clear)

    @property
    def native(self) -> Any:
        return self._reference[0]
