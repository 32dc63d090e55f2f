"""One camera's frames, in order."""

import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from foveanet_ros import geometry
from foveanet_ros.errors import BackendError, FoveaNetError
from foveanet_ros.frame import Frame, Pixels, copy
from foveanet_ros.geometry import Floats
from foveanet_ros.layout import Layout
from foveanet_ros.pipeline import STEPS, steps_for
from foveanet_ros.result import Output, Result
from foveanet_ros.runtime.plan import Arrays, Program, Requests
from foveanet_ros.settings import Mode

if TYPE_CHECKING:
    from foveanet_ros.segmenter import Segmenter

_TENSOR = {output: output.value for output in Output} | {Output.FOVEA: "window", Output.HEATMAP: "heat"}


class Stream:
    """Keeps the fovea steady, and has buffers of its own. One thread at a time; streams run side by side."""

    def __init__(self, segmenter: "Segmenter", ego_mask: Pixels | None = None) -> None:
        if ego_mask is not None and (ego_mask.ndim != 2 or not ego_mask.size):
            raise FoveaNetError(f"An ego mask has the shape (height, width), not {ego_mask.shape}.")
        self._segmenter, self._ego_mask = segmenter, ego_mask
        self._layout: Layout | None = None
        self._programs: dict[Mode, Program] = {}
        self._requests: dict[tuple[Mode, frozenset[Output], bool], Requests] = {}
        self._window: Floats | None = None

    def segment(
        self,
        frame: Frame | Pixels,
        outputs: Collection[Output] | None = None,
        *,
        mode: Mode | None = None,
        aim: tuple[float, float] | None = None,
        depth: Floats | None = None,
        on_mask: Callable[[Result], None] | None = None,
    ) -> Result:
        """Computes `outputs` only: by default the mask, the fovea and, if `refine` is on, the refined mask.

        `aim` puts the fovea's centre at (x, y) in camera pixels. `depth` is for `Output.DEPTH_REFINED`.
        `on_mask` is called with everything but the refined mask, without waiting for that.
        While engines for a new size build, only this thread waits.
        """
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        mode, wanted = self._defaults(mode, outputs)
        if Output.DEPTH_REFINED in wanted and depth is None:
            raise FoveaNetError("The depth-aware baseline needs the frame's depth map.")
        requests = self._requests_for(mode, wanted, staged=on_mask is not None)
        fields: dict[str, Any] = {}
        try:
            layout, program = self._program(frame, mode, requests)
            start = time.perf_counter()
            frame.rgb(out=program.inputs["frame"][0])
            program.inputs["anchor"][:] = geometry.anchor(layout, self._window, aim)
            if depth is not None:
                program.inputs["depth"][:] = geometry.to_cells(np.asarray(depth, np.float32), layout)
            for phase, arrays in enumerate(program.run(requests)):
                if "window" in arrays:
                    self._window = arrays["window"].copy() if aim is None else None
                fields |= self._read(arrays, wanted, layout)
                result = Result(mode, self._segmenter.backend, time.perf_counter() - start, **fields)
                if on_mask and phase == 0:
                    on_mask(result)
        except BackendError:
            self.close()  # Whatever the buffers hold now must never reach a later result.
            raise
        return result

    def profile(
        self, frame: Frame | Pixels, outputs: Collection[Output] | None = None, *, mode: Mode | None = None
    ) -> dict[str, float]:
        """Seconds in each graph's engine for this frame, with the engines run one after another."""
        self.segment(frame, outputs, mode=mode)
        mode, wanted = self._defaults(mode, outputs)
        seconds: dict[str, float] = {}
        for step, taken in self._programs[mode].profile(*self._requests_for(mode, wanted, staged=False)).items():
            seconds[step.graph] = seconds.get(step.graph, 0) + taken
        return seconds

    def reset(self) -> None:
        """Forgets the previous fovea, as after a jump in time."""
        self._window = None

    def close(self) -> None:
        """Frees the buffers. Another frame would allocate them again."""
        self.reset()
        while self._programs:
            self._programs.popitem()[1].close()

    def _defaults(self, mode: Mode | None, outputs: Collection[Output] | None) -> tuple[Mode, frozenset[Output]]:
        settings = self._segmenter.settings
        if outputs is None:
            outputs = [Output.MASK, Output.FOVEA, *[Output.REFINED] * settings.refine]
        return mode or settings.modes[0], frozenset(map(Output, outputs))

    def _requests_for(self, mode: Mode, wanted: frozenset[Output], staged: bool) -> Requests:
        if (mode, wanted, staged) not in self._requests:
            asked = {_TENSOR[output] for output in wanted}
            computed = {name for step in steps_for(asked, STEPS[mode]) for name in step.outputs}
            tensors = frozenset(computed & {*asked, "window"})  # The window steadies the next frame's.
            late = tensors & {"refined"} if staged else frozenset()
            self._requests[mode, wanted, staged] = (tensors - late, late) if late else (tensors,)
        return self._requests[mode, wanted, staged]

    def _program(self, frame: Frame, mode: Mode, requests: Requests) -> tuple[Layout, Program]:
        segmenter, size = self._segmenter, (frame.width, frame.height)
        outgoing: dict[Mode, Program] = {}
        if self._layout is None or self._layout[:2] != size:
            self._layout, self._window, self._programs, outgoing = segmenter.layout(*size), None, {}, self._programs
        if mode not in self._programs:
            constants = geometry.ego_tensors(self._ego_mask, self._layout)
            self._programs[mode] = segmenter.runtime.program(segmenter.plan(self._layout, mode), constants)
        self._programs[mode].load(requests)
        for program in outgoing.values():  # Only now, so that engines which both sizes use stay loaded.
            program.close()
        return self._layout, self._programs[mode]

    def _read(self, arrays: Arrays, wanted: frozenset[Output], layout: Layout) -> dict[str, Any]:
        return {
            output.value: self._convert(output, arrays[_TENSOR[output]], layout)
            for output in wanted
            if _TENSOR[output] in arrays
        }

    def _convert(self, output: Output, array: Any, layout: Layout) -> Any:
        match output:
            case Output.FOVEA:
                return geometry.fovea(array, layout)
            case Output.HEATMAP:
                return geometry.heatmap(array, layout)
            case Output.BOXES:
                return geometry.boxes(array, layout, self._segmenter.manifest.road_users)
            case _:
                return copy(array[0, 0])
