"""Runs the graphs on TensorRT: loads the engines that all cameras share."""

import logging
import weakref
from collections.abc import Collection

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.gpu import open_gpu
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.plan import Arrays, Plan
from foveanet_ros.runtime.tensorrt_engine import Engine
from foveanet_ros.runtime.tensorrt_program import TensorRTProgram
from foveanet_ros.runtime.workshop import Workshop
from foveanet_ros.settings import Precision

log = logging.getLogger(__name__)


def describe_gpu() -> str:
    return open_gpu().description


class TensorRTRuntime:
    name = "tensorrt"

    def __init__(self, precision: Precision) -> None:
        self.gpu = open_gpu()
        self.workshop = Workshop("tensorrt", self.gpu.description, precision)
        with self.gpu.current():
            self._loader = self.gpu.trt.Runtime(self.gpu.logger)
        self._engines: weakref.WeakValueDictionary[Stage, Engine] = weakref.WeakValueDictionary()

    def build(self, stages: Collection[Stage]) -> None:
        self.workshop.build(stages)

    def program(self, plan: Plan, constants: Arrays) -> TensorRTProgram:
        return TensorRTProgram(self.gpu, self._engines_for, plan, constants)

    def close(self) -> None:
        self.workshop.close()

    def _engines_for(self, stages: Collection[Stage]) -> list[Engine]:
        self.build(stages)
        return [self._engine(stage) for stage in stages]

    def _engine(self, stage: Stage) -> Engine:
        """Shared between cameras, for as long as one of them holds it."""
        engine = self._engines.get(stage) or self._load(stage)
        if engine is None:
            log.warning("TensorRT refused the cached engine %s, so it is built again.", stage)
            self.workshop.discard(stage)
            if (engine := self._load(stage)) is None:
                raise BackendError(f"TensorRT cannot load {stage}. Check the GPU's free memory with `nvidia-smi`.")
        return engine

    def _load(self, stage: Stage) -> Engine | None:
        serialised = self.workshop.engine(stage)
        with self.gpu.setup_lock, self.gpu.current():
            engine = self._engines.get(stage)
            if engine is None and (loaded := self._loader.deserialize_cuda_engine(serialised)) is not None:
                engine = self._engines[stage] = Engine(self.gpu.trt, loaded, self._loader)
            return engine
