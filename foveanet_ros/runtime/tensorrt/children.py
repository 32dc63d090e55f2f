"""Calls functions in child processes. TensorRT 8.6 cannot cancel a build, and a bad engine can end its process."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

import psutil

from foveanet_ros.errors import BackendError, FoveaNetError

log = logging.getLogger(__name__)
BYTES_PER_CHILD = 3 << 30
POLL_SECONDS = 0.2
Reply = TypeVar("Reply")


class ChildError(BackendError):
    """The child failed by itself: it was neither stopped nor killed."""


class ChildCrashError(ChildError):
    """It ended on a signal, such as a segmentation fault."""


class ChildProcesses:
    def __init__(self, available_bytes: Callable[[], int]) -> None:
        self._available_bytes = available_bytes
        self._running: set[subprocess.Popen[bytes]] = set()
        self._logged: set[str] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def call(self, function: Callable[..., Reply], *arguments: Any) -> Reply:
        """Raises the function's `FoveaNetError` here, and logs what the child printed."""
        with tempfile.TemporaryFile() as messages:
            child = self._start(messages)
            assert child.stdin and child.stdout
            reply = b""
            try:
                with suppress(BrokenPipeError), child:
                    pickle.dump((function, arguments), child.stdin)
                    child.stdin.flush()  # It stays open: when it closes, the child knows that we are gone.
                    reply = child.stdout.read()
                    child.wait()
            finally:
                with self._lock:
                    self._running.discard(child)
            self.check_open()
            messages.seek(0)
            printed = messages.read().decode(errors="replace").strip()
        if child.returncode:
            raise _failure(child.returncode, printed[-1500:])
        for line in printed.splitlines():
            if line not in self._logged:  # TensorRT repeats its warnings for each engine.
                self._logged.add(line)
                log.warning("%s", line)
        outcome: Reply = pickle.loads(reply)
        if isinstance(outcome, FoveaNetError):
            raise outcome
        return outcome

    def check_open(self) -> None:
        if self._closed.is_set():
            raise BackendError("The engine build was stopped.")

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for child in self._running:
                child.kill()

    def _start(self, messages: IO[bytes]) -> subprocess.Popen[bytes]:
        while True:
            with self._lock:
                self.check_open()
                if not self._running or self._has_room():
                    child = subprocess.Popen(
                        [sys.executable, "-c", f"from {__name__} import serve; serve()"],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=messages,
                        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                        start_new_session=True,
                    )
                    self._running.add(child)
                    return child
            self._closed.wait(POLL_SECONDS)

    def _has_room(self) -> bool:
        """Whether one more child fits now, after those that run have grown to their full size."""
        needed = BYTES_PER_CHILD
        for child in self._running:
            with suppress(psutil.NoSuchProcess):
                needed += max(0, BYTES_PER_CHILD - psutil.Process(child.pid).memory_info().rss)
        return self._available_bytes() >= needed


def _failure(status: int, printed: str) -> BackendError:
    if status == -signal.SIGKILL:
        return BackendError("Its process was killed, most likely for lack of memory. Stop other programs.")
    if status < 0:
        return ChildCrashError(f"Its process crashed ({signal.strsignal(-status)}). {printed}".strip())
    return ChildError(printed or f"Its process ended with status {status}.")


def serve() -> None:
    """The child: a pickled call comes on standard input, and its outcome leaves on standard output."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as reply:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Native libraries print there too.
        function, arguments = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        try:
            pickle.dump(function(*arguments), reply)
        except FoveaNetError as error:
            pickle.dump(error, reply)
    os._exit(0)  # After a fatal CUDA error, the destructors could crash.


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
