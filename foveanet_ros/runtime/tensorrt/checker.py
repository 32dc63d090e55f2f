"""Lets an engine run only once it has agreed with the CPU, and mends those that do not."""

import logging
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from foveanet_ros.errors import BackendError, DeviceLostError
from foveanet_ros.frame import Pixels
from foveanet_ros.pipeline import Step, steps_for
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.plan import Plan
from foveanet_ros.runtime.source_digest import source_digest
from foveanet_ros.runtime.tensorrt import check
from foveanet_ros.runtime.tensorrt.builder import EngineBuilder
from foveanet_ros.runtime.tensorrt.check import CheckRequest, StepReport
from foveanet_ros.runtime.tensorrt.children import ChildCrashError, ChildProcesses
from foveanet_ros.runtime.tensorrt.context import GpuCallError
from foveanet_ros.runtime.tensorrt.device import Device
from foveanet_ros.runtime.tensorrt.engine import EngineLoadError
from foveanet_ros.runtime.tensorrt.store import EngineStore, StoredEngine

log = logging.getLogger(__name__)
_CRASHES = GpuCallError, DeviceLostError, ChildCrashError


class EngineRefusedError(BackendError):
    """A stage is wrong on this computer even in FP32."""

    reports: Sequence[StepReport] = ()


class _Symptom(Enum):
    DOES_NOT_LOAD = auto()
    CRASHES = auto()
    DISAGREES = auto()


class _Fault(NamedTuple):
    stage: Stage
    symptom: _Symptom
    description: str


class EngineChecker:
    def __init__(self, device: Device, store: EngineStore, builder: EngineBuilder, children: ChildProcesses) -> None:
        self._platform = device.platform
        self._checked_with = f"CUDA {device.driver_version}, check {source_digest(check.__name__)}"
        self._store = store
        self._builder = builder
        self._children = children
        self._crashing: dict[Stage, str] = {}  # Not stored, because a reboot may mend these.
        self._mentioned: set[Stage] = set()

    def checked_engines(self, plan: Plan, steps: Sequence[Step]) -> dict[Stage, StoredEngine]:
        """With a verdict for each, this only reads them."""
        stages = [plan.stages[step] for step in steps]
        engines = self._builder.build(stages)
        if not self._have_passed(engines):
            with self._store.folder.locked("check", self._children.check_open):
                engines = self._builder.build(stages)  # Another camera or process may have checked them meanwhile.
                if not self._have_passed(engines):
                    self._check_and_mend(CheckRequest(plan, steps, engines))
                    engines = self._builder.build(stages)
        for stage, engine in engines.items():
            if engine.precision != (asked := stage.precision(self._store.precision)) and stage not in self._mentioned:
                self._mentioned.add(stage)
                log.warning("%s runs in fp32, which is slower, because %s failed on this computer.", stage, asked)
        return engines

    def check_again(self, plan: Plan, steps: Sequence[Step], pictures: Sequence[Pixels] = ()) -> list[StepReport]:
        stages = [plan.stages[step] for step in steps]
        self._builder.build(stages)  # Outside the lock, so that no other check waits for it.
        with self._store.folder.locked("check", self._children.check_open):
            return self._check_and_mend(CheckRequest(plan, steps, self._builder.build(stages), pictures))

    def _have_passed(self, engines: Mapping[Stage, StoredEngine]) -> bool:
        for stage, engine in engines.items():
            if stage in self._crashing:
                raise EngineRefusedError(self._crashing[stage])
            if engine.refusal and engine.checked_with == self._checked_with:
                raise EngineRefusedError(engine.refusal)
        return all(engine.checked_with == self._checked_with for engine in engines.values())

    def _check_and_mend(self, request: CheckRequest) -> list[StepReport]:
        engines = dict(request.engines)
        reloaded: set[Stage] = set()
        widened: set[Stage] = set()
        while True:
            log.info("Checking %d TensorRT engines against the CPU.", len(engines))
            reports, faults = self._find_faults(request._replace(engines=engines))
            if not faults:
                break
            for fault in faults:
                does_not_load = fault.symptom is _Symptom.DOES_NOT_LOAD
                rebuilt = reloaded if does_not_load else widened
                if fault.stage in rebuilt:
                    raise self._refuse(fault, engines[fault.stage], reports)
                rebuilt.add(fault.stage)
                precision = engines[fault.stage].precision if does_not_load else "fp32"
                log.warning("%s %s. It is built again in %s.", fault.stage, fault.description, precision)
                engines[fault.stage] = self._builder.rebuild(fault.stage, precision)
        for stage, engine in engines.items():
            self._crashing.pop(stage, None)
            passed = engine._replace(checked_with=self._checked_with, refusal="")
            if passed != request.engines[stage]:
                self._store.write(stage, passed)
        return reports

    def _find_faults(self, request: CheckRequest) -> tuple[list[StepReport], list[_Fault]]:
        stages = request.plan.stages
        try:
            reports = self._children.call(check.run_check, request)
        except EngineLoadError as error:
            named = [stage for stage in request.engines if str(stage) == error.name]
            return [], [_Fault(stage, _Symptom.DOES_NOT_LOAD, f"does not load ({error})") for stage in named]
        except _CRASHES as error:
            return [], [_Fault(stages[self._first_to_crash(request)], _Symptom.CRASHES, f"fails to run ({error})")]
        except BackendError as error:
            raise BackendError(f"The TensorRT engines could not be checked: {error}") from None
        failed = {report.step: report for report in reports if not report.passed}
        faults = {}
        for step, report in failed.items():
            *sources, _ = steps_for(step.outputs, request.steps)
            if failed.keys().isdisjoint(sources):  # What reads a wrong tensor, such as NaN, may honestly differ.
                description = f"disagrees with the CPU on {1 - report.agreement:.1%} of `{report.worst_tensor}`"
                faults[stages[step]] = _Fault(stages[step], _Symptom.DISAGREES, description)
        return reports, list(faults.values())

    def _first_to_crash(self, request: CheckRequest) -> Step:
        """The GPU reports a fault late and without its engine, so this bisects the steps."""

        def crashes_up_to(last: int) -> bool:
            try:
                self._children.call(check.run_check, request._replace(steps=request.steps[: last + 1]))
            except _CRASHES:
                return True
            return False

        return request.steps[bisect_left(range(len(request.steps) - 1), True, key=crashes_up_to)]

    def _refuse(self, fault: _Fault, engine: StoredEngine, reports: Sequence[StepReport]) -> EngineRefusedError:
        refusal = (
            f"The engine {fault.stage} is refused: built again in {engine.precision}, it still {fault.description}. "
            f"This is on {self._platform}. Try another TensorRT version, or `backend: cpu`. "
            "`foveanet verify` checks again, and writes a report to attach to a bug."
        )
        if fault.symptom is _Symptom.DISAGREES:
            self._store.write(fault.stage, engine._replace(checked_with=self._checked_with, refusal=refusal))
        else:
            self._crashing[fault.stage] = refusal
        error = EngineRefusedError(refusal)
        error.reports = reports
        return error
