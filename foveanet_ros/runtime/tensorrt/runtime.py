"""Runs the graphs on TensorRT: loads the checked engines that all cameras share."""

import weakref
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from foveanet_ros.frame import Pixels
from foveanet_ros.pipeline import Step, steps_for
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.plan import Arrays, Plan
from foveanet_ros.runtime.tensorrt.builder import EngineBuilder
from foveanet_ros.runtime.tensorrt.check import StepReport
from foveanet_ros.runtime.tensorrt.checker import EngineChecker
from foveanet_ros.runtime.tensorrt.children import ChildProcesses
from foveanet_ros.runtime.tensorrt.device import Device
from foveanet_ros.runtime.tensorrt.engine import Engine, EngineLoadError
from foveanet_ros.runtime.tensorrt.program import TensorRTProgram
from foveanet_ros.runtime.tensorrt.store import EngineStore
from foveanet_ros.settings import Precision


class TensorRTRuntime:
    name = "tensorrt"

    def __init__(self, device: Device, precision: Precision) -> None:
        self.device, self.precision = device, precision
        self.store = EngineStore(device.platform, precision)
        children = ChildProcesses(device.available_bytes)
        self._builder = EngineBuilder(self.store, children)
        self._checker = EngineChecker(device, self.store, self._builder, children)
        self._engines: weakref.WeakValueDictionary[Stage, Engine] = weakref.WeakValueDictionary()

    def build(self, wanted: Mapping[Plan, Collection[str]]) -> None:
        steps = {plan: steps_for(tensors, plan.steps) for plan, tensors in wanted.items()}
        self._builder.build([plan.stages[step] for plan in steps for step in steps[plan]])  # All side by side.
        for plan in steps:
            self._checker.checked_engines(plan, steps[plan])

    def verify(self, plan: Plan, tensors: Collection[str], pictures: Sequence[Pixels]) -> list[StepReport]:
        """Checks the engines again on these pictures, whatever their verdict, and mends those that fail."""
        return self._checker.check_again(plan, steps_for(tensors, plan.steps), pictures)

    def program(self, plan: Plan, constants: Arrays) -> TensorRTProgram:
        return TensorRTProgram(self.device, plan, constants, partial(self._engines_for, plan))

    def close(self) -> None:
        self._builder.close()

    def _engines_for(self, plan: Plan, steps: Sequence[Step]) -> dict[Stage, Engine]:
        """Shared between cameras, for as long as one of them holds them."""
        stages = {plan.stages[step] for step in steps}
        loaded = {stage: engine for stage in stages if (engine := self._engines.get(stage))}
        if len(loaded) == len(stages):
            return loaded
        try:
            return self._load(plan, steps)
        except EngineLoadError:
            self._checker.check_again(plan, steps)  # It replaces an engine only with one that loads.
            return self._load(plan, steps)

    def _load(self, plan: Plan, steps: Sequence[Step]) -> dict[Stage, Engine]:
        engines = {}
        for stage, stored in self._checker.checked_engines(plan, steps).items():
            with self.device.context.setup():
                engine = self._engines.get(stage) or Engine(self.device, str(stage), stored.serialised)
                engines[stage] = self._engines[stage] = engine
        return engines
