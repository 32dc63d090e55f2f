"""Builds engines side by side, in child processes."""

import logging
import os
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.tensorrt.build import BuildError, BuildOptions, BuildOutput, build_stage
from foveanet_ros.runtime.tensorrt.children import ChildError, ChildProcesses
from foveanet_ros.runtime.tensorrt.store import EngineStore, StoredEngine
from foveanet_ros.settings import Precision

log = logging.getLogger(__name__)
MAX_BUILDERS = 3  # They take turns on the GPU, so more of them only disturb each other's timings.
PROGRESS_SECONDS = 15


class EngineBuilder:
    def __init__(self, store: EngineStore, children: ChildProcesses) -> None:
        self._store = store
        self._children = children
        self._pool = ThreadPoolExecutor(min(MAX_BUILDERS, os.cpu_count() or 1), "engine-builder")
        self._builds: dict[Stage, Future[None]] = {}
        self._lock = threading.Lock()

    def build(self, stages: Collection[Stage]) -> dict[Stage, StoredEngine]:
        """Builds those that the store lacks. Stored ones never wait for other cameras' builds."""
        engines = {stage: engine for stage in stages if (engine := self._store.read(stage))}
        missing = [stage for stage in dict.fromkeys(stages) if stage not in engines]
        self._wait(self._submit(missing))
        for stage in missing:
            if (engine := self._store.read(stage)) is None:
                raise BackendError(f"The engine {stage} does not read back from {self._store.folder.path}.")
            engines[stage] = engine
        return engines

    def rebuild(self, stage: Stage, precision: Precision) -> StoredEngine:
        """With kernels that are chosen afresh. It is not stored, since it may be no better than what is."""
        precision, output = self._build_or_fall_back(stage, BuildOptions(precision, self._store.level))
        return StoredEngine(output.engine, precision)

    def close(self) -> None:
        with self._lock:
            self._children.close()
            self._pool.shutdown(wait=False)

    def _submit(self, stages: Collection[Stage]) -> dict[Future[None], Stage]:
        """The slow builds start first, but for those that only wait for a twin's timings."""
        firsts = {self._store.timings_name(stage): stage for stage in stages}.values()
        with self._lock:
            self._children.check_open()
            for stage in sorted(stages, key=lambda stage: (stage not in firsts, not stage.is_network)):
                if stage not in self._builds or self._builds[stage].done():
                    self._builds[stage] = self._pool.submit(self._build_and_store, stage)
            return {self._builds[stage]: stage for stage in stages}

    def _wait(self, builds: dict[Future[None], Stage]) -> None:
        start = time.monotonic()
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

    def _build_and_store(self, stage: Stage) -> None:
        store, timings_name = self._store, self._store.timings_name(stage)
        with store.folder.locked(timings_name, self._children.check_open):
            if store.read(stage) is None:  # Another process may have built it while we waited.
                timings = store.folder.read(timings_name) or b""
                options = BuildOptions(stage.precision(store.precision), store.level, timings)
                precision, output = self._build_or_fall_back(stage, options)
                store.write(stage, StoredEngine(output.engine, precision))
                store.folder.write(timings_name, output.timings)

    def _build_or_fall_back(self, stage: Stage, options: BuildOptions) -> tuple[Precision, BuildOutput]:
        try:
            return options.precision, self._children.call(build_stage, stage, options)
        except BackendError as error:
            if options.precision == "fp32" or not isinstance(error, BuildError | ChildError):
                raise BackendError(f"TensorRT could not build {stage}: {error}\nRun `foveanet doctor`.") from None
            log.warning(
                "TensorRT could not build %s in %s, so it is built in fp32: %s", stage, options.precision, error
            )
        return self._build_or_fall_back(stage, options._replace(precision="fp32"))
