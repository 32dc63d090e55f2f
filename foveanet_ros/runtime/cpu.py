"""Runs the graphs on the CPU, with OpenVINO."""

import gc
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx

from foveanet_ros.errors import BackendError
from foveanet_ros.pipeline import Step, phases_for, steps_for
from foveanet_ros.runtime import heap
from foveanet_ros.runtime.cache import CacheFolder, short_digest
from foveanet_ros.runtime.cpu_rewrites import for_cpu
from foveanet_ros.runtime.graph import Graph, Stage
from foveanet_ros.runtime.plan import PER_FRAME_INPUTS, Arrays, Names, Plan, Requests
from foveanet_ros.runtime.processor import processor
from foveanet_ros.runtime.source_digest import source_digest
from foveanet_ros.settings import Precision

# OpenVINO's converter reports to an analytics service when it is imported. We need neither.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

COMPILERS = 2  # Threads. Each holds several copies of a network's weights.


class CpuRuntime:
    name = "cpu"

    def __init__(self, precision: Precision) -> None:
        self.precision = precision
        self._core = openvino.Core()
        self._half = "bf16" if "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        self._folder = CacheFolder(f"{processor().name} OpenVINO {openvino.__version__}")
        self._compiled: WeakValueDictionary[Stage, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def build(self, wanted: Mapping[Plan, Collection[str]]) -> None:
        """Compiling takes a moment only, so it waits until a stage is needed."""

    def program(self, plan: Plan, constants: Arrays) -> "CpuProgram":
        return CpuProgram(self, plan, constants)

    def compiled(self, stages: Collection[Stage]) -> dict[Stage, Any]:
        """Shared between cameras, for as long as one of them holds them. Each takes only one core to compile."""
        with self._lock, ThreadPoolExecutor(COMPILERS) as pool:
            found = dict(zip(stages, pool.map(self._find_or_compile, stages), strict=True))
            self._compiled.update(found)
            return found

    def has_compiled(self, stage: Stage) -> bool:
        return stage in self._compiled

    def compile_stage(self, stage: Stage) -> Any:
        return self.compile(for_cpu(stage, self.precision), half=stage.precision(self.precision) != "fp32")

    def compile(self, model: onnx.ModelProto, half: bool = False) -> Any:
        return self._core.compile_model(self._core.read_model(model.SerializeToString()), "CPU", self._options(half))

    def close(self) -> None:
        """Nothing runs in the background."""

    def _options(self, half: bool) -> dict[str, object]:
        return {
            "INFERENCE_PRECISION_HINT": self._half if half else "f32",
            "ENABLE_CPU_PINNING": False,  # The cores are shared with decoding, DDS and other nodes.
            "ENABLE_HYPER_THREADING": True,
        }

    def _find_or_compile(self, stage: Stage) -> Any:
        if (compiled := self._compiled.get(stage)) is not None:
            return compiled
        if stage.sizes:  # It is quick to compile, and its sizes would fill the cache without end.
            return self.compile_stage(stage)
        key = short_digest(source_digest(__name__), Graph(stage.path).digest, stage.inputs, processor().flags)
        name = f"{stage}-{self.precision}-{key}.blob"
        with self._folder.locked(name):
            if (stored := self._folder.read(name)) is not None:
                return self._core.import_model(
                    stored, "CPU", self._options(half=stage.precision(self.precision) != "fp32")
                )
            compiled = self.compile_stage(stage)
            self._folder.write(name, compiled.export_model().getvalue())
            return compiled


class CpuProgram:
    def __init__(self, runtime: CpuRuntime, plan: Plan, constants: Arrays) -> None:
        self._runtime, self._plan = runtime, plan
        self.inputs = {name: np.zeros(*plan.tensors[name]) for name in PER_FRAME_INPUTS}
        self._arrays = self.inputs | constants
        self._loaded: dict[Step, tuple[Any, Any]] = {}

    def load(self, requests: Requests, known: Names = ()) -> None:
        steps = [step for step in steps_for(frozenset().union(*requests), self._plan.steps) if step not in self._loaded]
        if not steps:
            return
        stages = self._plan.stages
        new = [step for step in steps if not self._runtime.has_compiled(stages[step])]
        with _reported():
            compiled = self._runtime.compiled({stages[step] for step in steps})
            for step in steps:
                self._load(step, compiled[stages[step]])
        for step in new:
            self._run(step)  # A first run is slow.
        if any(stages[step].is_network for step in new):  # Only these leave much more behind than a frame needs.
            gc.collect()
            heap.trim()

    def run(self, requests: Requests, known: Names = ()) -> Iterator[Arrays]:
        for tensors, steps in zip(requests, phases_for(requests, self._plan.steps, known), strict=True):
            for step in steps:
                self._run(step)
            yield {name: self._arrays[name] for name in tensors}

    def profile(self, tensors: frozenset[str]) -> dict[Step, float]:
        seconds = {}
        for step in steps_for(tensors, self._plan.steps):
            start = time.perf_counter()
            self._run(step)
            seconds[step] = time.perf_counter() - start
        return seconds

    def close(self) -> None:
        self._loaded.clear()
        self._arrays.clear()

    def _load(self, step: Step, compiled: Any) -> None:
        request = compiled.create_infer_request()
        self._arrays |= {name: np.zeros(*self._plan.tensors[name]) for name in step.outputs}
        for names, attach in (step.inputs, request.set_input_tensor), (step.outputs, request.set_output_tensor):
            for index, name in enumerate(names):
                attach(index, openvino.Tensor(self._arrays[name], shared_memory=True))
        self._loaded[step] = compiled, request

    def _run(self, step: Step) -> None:
        with _reported():
            self._loaded[step][1].infer(share_outputs=True)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        raise BackendError(f"The CPU runtime failed: {error}. Check the free memory and the model folder.") from error
