"""Supplies serialised engines: from the cache, or built side by side in child processes."""

import hashlib
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

import psutil

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.builder import Order
from foveanet_ros.runtime.cache import EngineCache
from foveanet_ros.runtime.graph import Graph, Stage
from foveanet_ros.settings import Precision

log = logging.getLogger(__name__)
RECIPE = 1  # Raise this when `simplify`, `quantise` or `builder` changes what an engine computes.
MAX_BUILDERS = 3  # They take turns on the GPU, so more of them only disturb each other's timings.
BYTES_PER_BUILDER = 3 << 30
PROGRESS_SECONDS = 15


class Workshop:
    def __init__(self, library: str, platform: str, precision: Precision) -> None:
        level = os.environ.get("FOVEANET_BUILD_LEVEL", "3")
        if level not in list("012345"):
            raise BackendError(f"FOVEANET_BUILD_LEVEL is {level!r}. Set it to a number from 0 to 5, or unset it.")
        self.cache = EngineCache(platform)
        self._library, self._precision, self._level = library, precision, int(level)
        builders = min(MAX_BUILDERS, os.cpu_count() or 1, psutil.virtual_memory().available // BYTES_PER_BUILDER)
        self._pool = ThreadPoolExecutor(max(1, builders), "engine-builder")
        self._names: dict[Stage, str] = {}
        self._builds: dict[Stage, Future[None]] = {}
        self._uncached: dict[Stage, bytes] = {}
        self._children: set[subprocess.Popen[bytes]] = set()
        self._lock, self._closed = threading.Lock(), False

    def build(self, stages: Collection[Stage]) -> None:
        """Returns once all exist. Stages that are cached never wait for other cameras' builds."""
        self._build_all([stage for stage in stages if stage not in self._uncached and not self._path_exists(stage)])

    def engine(self, stage: Stage) -> bytes:
        """A missing or damaged engine is built first."""
        if (engine := self._stored(stage)) is None:
            self._build_all([stage])
            if (engine := self._stored(stage)) is None:
                raise BackendError(f"The engine {stage} does not read back from {self.cache.folder}. Check that disk.")
        return engine

    def discard(self, stage: Stage) -> None:
        self._uncached.pop(stage, None)
        self.cache.discard(self.file_name(stage))

    def file_name(self, stage: Stage) -> str:
        if stage not in self._names:
            identity = RECIPE, Graph(stage.path).digest, stage.inputs, stage.outputs, stage.sizes, self._level
            self._names[stage] = (
                f"{self._label(stage)}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.engine"
            )
        return self._names[stage]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children:
                child.kill()
        self._pool.shutdown(wait=False)

    def _label(self, stage: Stage) -> str:
        return f"{stage}-{stage.precision(self._precision)}"

    def _path_exists(self, stage: Stage) -> bool:
        return os.access(self.cache.folder / self.file_name(stage), os.R_OK)

    def _stored(self, stage: Stage) -> bytes | None:
        return self._uncached.get(stage) or self.cache.read(self.file_name(stage))

    def _check_open(self) -> None:
        if self._closed:
            raise BackendError("The engine build was stopped.")

    def _build_all(self, missing: Collection[Stage]) -> None:
        with self._lock:
            self._check_open()
            for stage in sorted(missing, key=_urgency):
                if stage not in self._builds or self._builds[stage].done():
                    self._builds[stage] = self._pool.submit(self._build, stage)
            builds, start = {self._builds[stage]: stage for stage in missing}, time.monotonic()
        try:
            while pending := sorted(str(stage) for future, stage in builds.items() if not future.done()):
                log.info(
                    "Building TensorRT engines, once for this computer: %d of %d done after %.0f s. Waiting for %s.",
                    *(len(builds) - len(pending), len(builds), time.monotonic() - start, ", ".join(pending)),
                )
                wait(builds, PROGRESS_SECONDS)
        except KeyboardInterrupt:
            self.close()
            raise
        for future in builds:
            future.result()

    def _build(self, stage: Stage) -> None:
        # The two branches have the same layers, so the second waits for the first and takes its timings.
        name, timings_name = self.file_name(stage), f"{self._label(stage).replace('fovea', 'coarse')}.timings"
        with self.cache.building(timings_name, self._check_open):
            if self.cache.read(name) is None:  # Another process may have built it while we waited.
                precision = stage.precision(self._precision)
                order = Order(self._library, stage, precision, self._level, self.cache.read(timings_name) or b"")
                engine, timings = self._in_child(order)
                if self.cache.write(name, engine):
                    self.cache.write(timings_name, timings)
                else:
                    self._uncached[stage] = engine

    def _in_child(self, order: Order) -> tuple[bytes, bytes]:
        command = [sys.executable, "-c", "from foveanet_ros.runtime.builder import main; main()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with tempfile.TemporaryFile() as messages:
            with self._lock:
                self._check_open()
                child = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=messages,
                    env=environment,
                    start_new_session=True,
                )
                self._children.add(child)
            assert child.stdin and child.stdout
            reply = b""
            with suppress(BrokenPipeError), child:
                child.stdin.write(pickle.dumps(order))
                child.stdin.flush()  # It stays open: when it closes, the child knows that we are gone.
                reply = child.stdout.read()
                child.wait()
            with self._lock:
                self._children.discard(child)
                self._check_open()
            if child.returncode:
                messages.seek(0)
                cause = messages.read().decode(errors="replace").strip()[-1500:] or f"exit status {child.returncode}"
                raise BackendError(f"TensorRT could not build {order.stage}: {cause}\nRun `foveanet doctor`.")
        engine, timings = pickle.loads(reply)
        return engine, timings


def _urgency(stage: Stage) -> tuple[bool, bool]:
    """The slow builds start first, but for the one that only waits for its twin."""
    return stage.path.stem == "fovea", not stage.is_network
