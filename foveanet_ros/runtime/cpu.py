"""Runs the graphs on the CPU, with OpenVINO."""

import gc
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx

from foveanet_ros.errors import BackendError
from foveanet_ros.pipeline import Step, phases_for, steps_for
from foveanet_ros.runtime import heap
from foveanet_ros.runtime.cpu_rewrites import enlarge_by_rows, sign_by_comparing
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.plan import PER_FRAME_INPUTS, Arrays, Plan, Requests
from foveanet_ros.runtime.quantise import quantise
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.settings import Precision

# OpenVINO's converter reports to an analytics service when it is imported. We need neither.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402


class CpuRuntime:
    name = "cpu"

    def __init__(self, precision: Precision) -> None:
        self._core = openvino.Core()
        self._precision = precision
        self._half = "bf16" if "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        self._compiled: WeakValueDictionary[Stage, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def build(self, wanted: Mapping[Plan, Collection[str]]) -> None:
        """Compiling takes a moment only, so it waits until a stage is needed."""

    def program(self, plan: Plan, constants: Arrays) -> "CpuProgram":
        return CpuProgram(self, plan, constants)

    def compiled(self, stage: Stage) -> Any:
        """Shared between cameras, for as long as one of them holds it."""
        with self._lock:
            if (compiled := self._compiled.get(stage)) is None:
                half = stage.precision(self._precision) != "fp32"
                compiled = self._compiled[stage] = self.compile(self._read(stage), half)
            return compiled

    def has_compiled(self, stage: Stage) -> bool:
        return stage in self._compiled

    def compile(self, model: onnx.ModelProto, half: bool = False) -> Any:
        options = {
            "INFERENCE_PRECISION_HINT": self._half if half else "f32",
            "ENABLE_CPU_PINNING": False,  # The cores are shared with decoding, DDS and other nodes.
            "ENABLE_HYPER_THREADING": True,
        }
        return self._core.compile_model(self._core.read_model(model.SerializeToString()), "CPU", options)

    def close(self) -> None:
        """Nothing runs in the background."""

    def _read(self, stage: Stage) -> onnx.ModelProto:
        if stage.precision(self._precision) == "int8":
            model = quantise(stage, unsigned=True)
        elif stage.is_network:
            model = sign_by_comparing(stage.to_onnx())
        else:  # OpenVINO folds a network well by itself, but it would resize a picture to the size that it already has.
            model = enlarge_by_rows(simplify(stage.to_onnx(), half=False))
        return model


class CpuProgram:
    def __init__(self, runtime: CpuRuntime, plan: Plan, constants: Arrays) -> None:
        self._runtime, self._plan = runtime, plan
        self.inputs = {name: np.zeros(*plan.tensors[name]) for name in PER_FRAME_INPUTS}
        self._arrays = self.inputs | constants
        self._loaded: dict[Step, tuple[Any, Any]] = {}

    def load(self, requests: Requests) -> None:
        with _reported():
            for step in steps_for(frozenset().union(*requests), self._plan.steps):
                if step not in self._loaded:
                    stage = self._plan.stages[step]
                    is_new_network = stage.is_network and not self._runtime.has_compiled(stage)
                    compiled = self._runtime.compiled(stage)
                    request = compiled.create_infer_request()
                    self._arrays |= {name: np.empty(*self._plan.tensors[name]) for name in step.outputs}
                    for names, attach in (
                        (step.inputs, request.set_input_tensor),
                        (step.outputs, request.set_output_tensor),
                    ):
                        for index, name in enumerate(names):
                            attach(index, openvino.Tensor(self._arrays[name], shared_memory=True))
                    self._loaded[step] = compiled, request
                    self._run(step)  # Compiling and the first run leave more behind than a frame needs.
                    if is_new_network:  # A collection is slow, and only these leave much for it.
                        gc.collect()
                    heap.trim()

    def run(self, requests: Requests) -> Iterator[Arrays]:
        for tensors, steps in zip(requests, phases_for(requests, self._plan.steps), strict=True):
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

    def _run(self, step: Step) -> None:
        with _reported():
            self._loaded[step][1].infer(share_outputs=True)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        raise BackendError(f"The CPU runtime failed: {error}. Check the free memory and the model folder.") from error
