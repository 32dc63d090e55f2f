"""Runs pictures through the real GPU path, and holds each step against the CPU. This runs in a child process.

The CPU computes each step from the inputs that the step had on the GPU. So rounding does not add up along the
pipeline, a near-tie that fell the other way misleads no later step, and the step that disagrees is the one at fault.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from foveanet_ros.frame import Pixels
from foveanet_ros.pipeline import Step
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.plan import Plan
from foveanet_ros.runtime.tensorrt.agreement import BOUNDS
from foveanet_ros.runtime.tensorrt.check_inputs import constant_inputs, frame_inputs
from foveanet_ros.runtime.tensorrt.device import open_device
from foveanet_ros.runtime.tensorrt.engine import Engine
from foveanet_ros.runtime.tensorrt.program import TensorRTProgram
from foveanet_ros.runtime.tensorrt.reference import Reference
from foveanet_ros.runtime.tensorrt.store import StoredEngine
from foveanet_ros.settings import Precision


class CheckRequest(NamedTuple):
    plan: Plan
    steps: Sequence[Step]  # In order, with all that they depend on.
    engines: Mapping[Stage, StoredEngine]
    pictures: Sequence[Pixels] = ()  # Besides the built-in ones.


class StepReport(NamedTuple):
    step: Step
    precision: Precision
    agreement: float  # Of its worst tensor, as a mean over the pictures. After an overflow, 0.
    worst_tensor: str
    seconds: float

    @property
    def passed(self) -> bool:
        return self.agreement >= BOUNDS[self.precision].least_agreement


def run_check(request: CheckRequest) -> list[StepReport]:
    plan, steps = request.plan, request.steps
    device = open_device()
    stored = {plan.stages[step]: request.engines[plan.stages[step]] for step in steps}
    with device.context.setup():
        engines = {stage: Engine(device, str(stage), engine.serialised) for stage, engine in stored.items()}
    references = {stage: Reference(stage, engine.precision) for stage, engine in stored.items()}
    constants = constant_inputs(plan)
    # Two CUDA graphs, as with an early mask. The first holds nearly all, so that the lanes overlap.
    requests = tuple(_outputs(phase) for phase in (steps[:-1], steps[-1:]) if phase)
    agreements: dict[str, list[float]] = defaultdict(list)
    profiles = []
    with closing(TensorRTProgram(device, plan, constants, lambda _: engines)) as program:
        program.load(requests)
        for inputs in frame_inputs(plan, request.pictures):
            for name, values in inputs.items():
                program.inputs[name][:] = values
            tensors = constants | inputs
            for arrays in program.run(requests):
                tensors |= {name: array.copy() for name, array in arrays.items()}
            for step in steps:
                given = [tensors[name] for name in step.inputs]
                found = [tensors[name] for name in step.outputs]
                shares = references[plan.stages[step]].agreement(given, found)
                for name, share in zip(step.outputs, shares, strict=True):
                    agreements[name].append(share)
            profiles.append(program.profile(_outputs(steps)))
    reports = []
    for step in steps:
        share, tensor = min((float(np.nan_to_num(mean(agreements[name]))), name) for name in step.outputs)
        seconds = median(profile[step] for profile in profiles)
        reports.append(StepReport(step, stored[plan.stages[step]].precision, share, tensor, seconds))
    return reports


def _outputs(steps: Sequence[Step]) -> frozenset[str]:
    return frozenset(name for step in steps for name in step.outputs)
