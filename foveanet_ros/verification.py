"""Holds TensorRT against the CPU on given pictures: each step on its own, and then the masks that a user gets."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from foveanet_ros.frame import Pixels
from foveanet_ros.result import Fovea, Output, Result
from foveanet_ros.runtime.tensorrt.check import StepReport
from foveanet_ros.runtime.tensorrt.check_inputs import built_in_pictures
from foveanet_ros.runtime.tensorrt.checker import EngineRefusedError
from foveanet_ros.runtime.tensorrt.runtime import TensorRTRuntime
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Precision
from foveanet_ros.stream import Stream

MASKS = Output.MASK, Output.REFINED
LEAST_EQUAL_PIXELS: dict[Precision, float] = {"fp32": 0.995, "fp16": 0.995, "int8": 0.97}


@dataclass
class ModeReport:
    mode: str
    width: int
    height: int
    steps: Sequence[StepReport] = ()
    frames: int = 0
    equal_pixels: dict[str, float] = field(default_factory=dict)  # For each mask, as a share over all frames.
    other_foveas: int = 0  # Frames on which the two runtimes chose different windows.
    problem: str = ""


def verify_mode(
    gpu: Segmenter, cpu: Segmenter, mode: str, size: tuple[int, int], pictures: Sequence[Pixels]
) -> ModeReport:
    """Without pictures, it takes the built-in ones."""
    assert isinstance(gpu.runtime, TensorRTRuntime)
    report = ModeReport(mode, *size)
    plan = gpu.plan(gpu.layout(*size), mode)
    try:
        report.steps = gpu.runtime.verify(plan, gpu.model.usual_tensors(mode, refine=True), pictures)
    except EngineRefusedError as error:
        report.steps, report.problem = error.reports, str(error)
        return report

    outputs = gpu.manifest.modes[mode].outputs.keys() & {*MASKS, Output.FOVEA}
    shares: dict[str, list[float]] = {mask.value: [] for mask in MASKS if mask in outputs}
    with closing(gpu.stream()) as on_gpu, closing(cpu.stream()) as on_cpu:
        for picture in pictures or built_in_pictures(*size):
            found, expected = (_segment(stream, picture, outputs, mode) for stream in (on_gpu, on_cpu))
            if found.fovea and expected.fovea and _centre(found.fovea) != _centre(expected.fovea):
                # The steps agree, so it is a near-tie. Masks are comparable only through the same window.
                report.other_foveas += 1
                aim = _centre(expected.fovea)
                found, expected = (_segment(stream, picture, outputs, mode, aim) for stream in (on_gpu, on_cpu))
            for name in shares:
                shares[name].append(np.mean(getattr(found, name) == getattr(expected, name)))
            report.frames += 1
    report.equal_pixels = {name: float(np.mean(values)) for name, values in shares.items()}

    least = min(LEAST_EQUAL_PIXELS[step.precision] for step in report.steps)
    if short := [name for name, share in report.equal_pixels.items() if share < least]:
        report.problem = (
            f"Fewer than {least:.1%} of the pixels of {' and '.join(short)} equal the CPU's. Try `--precision fp32`."
        )
    return report


def _segment(
    stream: Stream, picture: Pixels, outputs: set[Output], mode: str, aim: tuple[float, float] | None = None
) -> Result:
    stream.reset()
    return stream.segment(picture, outputs, mode=mode, aim=aim)


def _centre(fovea: Fovea) -> tuple[float, float]:
    return fovea.x + fovea.width / 2, fovea.y + fovea.height / 2
