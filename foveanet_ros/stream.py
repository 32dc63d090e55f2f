"""One camera's frames, in order."""

import math
import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from foveanet_ros import geometry
from foveanet_ros.camera import upright
from foveanet_ros.camera.image_circle import follow_circle
from foveanet_ros.errors import BackendError, FoveaNetError
from foveanet_ros.fovea_tracker import LOOK_PERIOD, FoveaTracker, Place, place_around, vanishing_point
from foveanet_ros.frame import Floats, Frame, Pixels
from foveanet_ros.loaded_model import Model
from foveanet_ros.observation import Observation
from foveanet_ros.pipeline import CANDIDATE, Pipeline
from foveanet_ros.programs import Framing, Programs
from foveanet_ros.result import Output, Result
from foveanet_ros.runtime.plan import Names, Program, Requests, Runtime
from foveanet_ros.settings import Settings
from foveanet_ros.timeline import Timeline


class Stream:
    """Keeps time and a steady fovea, and has buffers of its own. One thread at a time; streams run side by side."""

    def __init__(self, model: Model, runtime: Runtime, settings: Settings, ego_mask: Pixels | None = None) -> None:
        if ego_mask is not None and (ego_mask.ndim != 2 or not ego_mask.size):
            raise FoveaNetError(f"An ego mask has the shape (height, width), not {ego_mask.shape}.")
        self._model = model
        self._runtime = runtime
        self._settings = settings
        self._programs = Programs(model, runtime, ego_mask)
        self._timeline = Timeline()
        self._tracker = FoveaTracker()
        self._framing: Framing | None = None  # Of the last frame.
        self._last_look: tuple[Program, float] | None = None  # Where the held tensors are, and of which time.
        self._requests: dict[tuple[str, frozenset[Output], bool], Requests] = {}

    def segment(
        self,
        frame: Observation | Frame | Pixels,
        outputs: Collection[Output] | None = None,
        *,
        mode: str | None = None,
        aim: tuple[float, float] | None = None,
        depth: Floats | None = None,
        on_mask: Callable[[Result], None] | None = None,
    ) -> Result:
        """Computes `outputs` only: by default the mask, the fovea and, if `refine` is on, the refined mask.

        `aim` puts the fovea's centre at (x, y) in camera pixels. `depth` is for `Output.DEPTH_REFINED`.
        A turned camera's frame is stood upright for the model, and the result is turned back.
        `on_mask` is called with everything but the refined mask, without waiting for that.
        While engines for a new size build, only this thread waits.
        """
        observation = Observation.of(frame)
        mode, wanted = self._defaults(mode, outputs)
        if Output.DEPTH_REFINED in wanted and depth is None:
            raise FoveaNetError("The depth-aware baseline needs the frame's depth map.")
        if self.jumps_back(observation):
            self.reset()
        seconds = self._timeline.advance(observation.stamp)

        requests = self._requests_for(mode, wanted, staged=on_mask is not None)
        result = Result(mode, self._runtime.name, 0.0)
        if not any(requests):
            return result
        pipeline = self._model.manifest.modes[mode]
        tensors = pipeline.outputs
        rotation = observation.turn
        home = None
        if pipeline.fovea_from_calibration and observation.camera:
            home = vanishing_point(observation.camera, observation.pose, rotation)
        aimed = _aimed_place(aim, observation.frame, rotation)
        frame = upright.turn_frame(observation.frame, rotation)
        fields: dict[str, Any] = {}
        try:
            is_first = self._framing is None
            layout, program = self._programs.load(self._follow_framing(frame, rotation), mode, requests, is_first)
            known = self._held(program, pipeline, requests, seconds)
            start = time.perf_counter()
            frame.rgb(out=program.inputs["frame"][0])
            for name, anchor in self._tracker.anchors(seconds, aimed, home).items():
                program.inputs[name][:] = anchor
            if depth is not None:
                upright_depth = upright.turn_image(np.asarray(depth, np.float32), rotation)
                program.inputs["depth"][:] = geometry.to_cells(upright_depth, layout)

            for phase, arrays in enumerate(program.run(requests, known)):
                if CANDIDATE in arrays and CANDIDATE not in known and aimed is None:
                    self._tracker.nominate(seconds, arrays[CANDIDATE])
                for output in wanted:
                    if tensors.get(output) in arrays:
                        value = geometry.read(output, arrays[tensors[output]], layout, self._model.manifest)
                        fields[output.value] = upright.turn_output(value, (frame.width, frame.height), -rotation)
                result = Result(mode, self._runtime.name, time.perf_counter() - start, **fields)
                if on_mask and phase == 0:
                    on_mask(result)
        except BackendError:
            self.close()  # Whatever the buffers hold now must never reach a later result.
            raise
        return result

    def load(self, observation: Observation, outputs: Collection[Output], mode: str) -> None:
        """Does now what would delay the first such frame that asks for any of `outputs`."""
        framing = self._follow_framing(upright.turn_frame(observation.frame, observation.turn), observation.turn)
        self._programs.load(framing, mode, self._requests_for(mode, frozenset(outputs), staged=False), is_still=False)

    def jumps_back(self, observation: Observation) -> bool:
        """Whether this frame is from well before the last, as when a bag loops. `segment` then starts afresh."""
        return self._timeline.jumps_back(observation.stamp)

    def profile(
        self, frame: Observation | Frame | Pixels, outputs: Collection[Output] | None = None, *, mode: str | None = None
    ) -> dict[str, float]:
        """Seconds in each graph's engine for this frame, with the engines run one after another."""
        self.segment(frame, outputs, mode=mode)
        mode, wanted = self._defaults(mode, outputs)
        (tensors,) = self._requests_for(mode, wanted, staged=False)
        seconds: dict[str, float] = {}
        if tensors:
            for step, taken in self._programs.latest(mode).profile(tensors).items():
                seconds[step.graph] = seconds.get(step.graph, 0) + taken
        return seconds

    def reset(self) -> None:
        """Forgets the previous frames, as for a new recording."""
        self._timeline = Timeline()
        self._framing = self._last_look = None
        self._tracker.reset()

    def close(self) -> None:
        """Frees the buffers. Another frame would allocate them again."""
        self.reset()
        self._programs.close()

    def _defaults(self, mode: str | None, outputs: Collection[Output] | None) -> tuple[str, frozenset[Output]]:
        mode = self._model.manifest.modes_for(mode or self._settings.mode)[0]
        if outputs is not None:
            return mode, frozenset(map(Output, outputs))
        usual = {Output.MASK, Output.FOVEA, Output.REFINED} if self._settings.refine else {Output.MASK, Output.FOVEA}
        return mode, self._model.outputs & usual

    def _requests_for(self, mode: str, wanted: frozenset[Output], staged: bool) -> Requests:
        key = mode, wanted, staged
        if key not in self._requests:
            self._model.check_has(wanted)
            pipeline = self._model.manifest.modes[mode]
            tensors = pipeline.tensors_for(wanted)
            late = tensors & {pipeline.outputs.get(Output.REFINED)}
            self._requests[key] = (tensors - late, late) if staged and late else (tensors,)
        return self._requests[key]

    def _held(self, program: Program, pipeline: Pipeline, requests: Requests, seconds: float) -> Names:
        """The tensors that this frame takes over from an earlier one."""
        if not any(CANDIDATE in tensors for tensors in requests):
            return ()
        if self._last_look and self._last_look[0] is program and seconds - self._last_look[1] < LOOK_PERIOD:
            return pipeline.held
        self._last_look = program, seconds
        return ()

    def _follow_framing(self, frame: Frame, rotation: int) -> Framing:
        last, shape = self._framing, (frame.width, frame.height, rotation)
        self._framing = Framing(*shape, follow_circle(frame, last.circle if last and last[:3] == shape else None))
        if self._framing != last:
            self._tracker.reset()
        return self._framing


def _aimed_place(aim: tuple[float, float] | None, frame: Frame, rotation: int) -> Place | None:
    if aim is None or not all(map(math.isfinite, aim)):
        return None
    return place_around(*upright.turn_point(aim[0] / frame.width, aim[1] / frame.height, (1, 1), rotation))
