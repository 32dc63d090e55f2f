"""One camera on the GPU. A frame is one CUDA graph, in which the lanes' engines run side by side."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from foveanet_ros.pipeline import Step, phases_for, steps_for
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.plan import PER_FRAME_INPUTS, Arrays, Names, Plan, Requests
from foveanet_ros.runtime.tensorrt.device import CudaEvent, CudaGraph, CudaStream, Device, DeviceBuffer
from foveanet_ros.runtime.tensorrt.engine import BoundEngine, Engine

EngineSource = Callable[[Sequence[Step]], Mapping[Stage, Engine]]


class _Phase(NamedTuple):
    uploads: Collection[str]
    graph: CudaGraph
    downloads: Collection[str]
    done: CudaEvent


class TensorRTProgram:
    def __init__(self, device: Device, plan: Plan, constants: Arrays, engines_for: EngineSource) -> None:
        self._device = device
        self._plan = plan
        self._engines_for = engines_for
        self._phases: dict[tuple[Requests, Names], list[_Phase]] = {}
        self._bound: dict[Step, BoundEngine] = {}
        self._buffers: dict[str, DeviceBuffer] = {}
        self._arrays: Arrays = {}
        with device.context.setup():
            self._streams = {lane: device.stream() for lane in {0, *(step.lane for step in plan.steps)}}
            self.inputs = {name: self._array(name) for name in PER_FRAME_INPUTS}
            for name, values in constants.items():
                self._array(name)[:] = values
            self._upload(constants)
            self._finish()

    def load(self, requests: Requests, known: Names = ()) -> None:
        if (requests, known) in self._phases:
            return
        phases = phases_for(requests, self._plan.steps, known)
        steps = steps_for(frozenset().union(*requests), self._plan.steps)
        engines = self._engines_for(steps)
        with self._device.context.setup():
            new = [step for step in steps if step not in self._bound]
            for lane in {step.lane for step in new}:
                self._bind([step for step in new if step.lane == lane], engines)
            self._phases[requests, known] = [self._capture(*phase) for phase in zip(phases, requests, strict=True)]

    def run(self, requests: Requests, known: Names = ()) -> Iterator[Arrays]:
        with self._device.context.current():
            for phase in self._phases[requests, known]:
                self._upload(phase.uploads)  # Outside the graph, so that they travel while it is being launched.
                self._main.launch(phase.graph)
                for name in phase.downloads:
                    self._main.download(self._buffers[name], self._arrays[name])
                self._main.record(phase.done)
        for phase in self._phases[requests, known]:
            with self._device.context.current():
                phase.done.wait()
            yield {name: self._arrays[name] for name in phase.downloads}

    def profile(self, tensors: frozenset[str]) -> dict[Step, float]:
        seconds = {}
        with self._device.context.setup():
            start, end = self._device.event(timed=True), self._device.event(timed=True)
            for step in steps_for(tensors, self._plan.steps):
                graph = self._main.capture(partial(self._bound[step].enqueue, self._main))
                self._main.launch(graph)  # A graph's first launch also uploads it.
                self._main.record(start)
                self._main.launch(graph)
                self._main.record(end).wait()
                seconds[step] = end.seconds_since(start)
        return seconds

    def close(self) -> None:
        for held in (self._phases, self._bound, self._buffers, self._arrays, self.inputs, self._streams):
            held.clear()

    @property
    def _main(self) -> CudaStream:
        return self._streams[0]

    def _bind(self, steps: Sequence[Step], engines: Mapping[Stage, Engine]) -> None:
        """The steps of a lane never overlap, so they share their scratch memory."""
        stages = self._plan.stages
        scratch = self._device.buffer(max(engines[stages[step]].scratch_bytes for step in steps))
        for step in steps:
            stage = stages[step]
            names = zip(stage.inputs + stage.outputs, step.inputs + step.outputs, strict=True)
            ports = {port: self._buffer(name) for (port, _), name in names}
            self._bound[step] = BoundEngine(self._device, engines[stage], ports, scratch)

    def _capture(self, steps: Sequence[Step], downloads: Collection[str]) -> _Phase:
        uploads = [name for name in PER_FRAME_INPUTS if any(name in step.inputs for step in steps)]
        self._upload(uploads)  # An index that is computed from fresh memory could point anywhere.
        self._enqueue(steps)  # The first run allocates, which a capture must not.
        self._finish()
        for name in downloads:
            self._array(name)
        return _Phase(uploads, self._main.capture(partial(self._enqueue, steps)), downloads, self._device.event())

    def _enqueue(self, steps: Sequence[Step]) -> None:
        """A step waits for those before it in its lane, and for those that write its inputs."""
        start = self._main.record(self._device.event())
        written: dict[str, CudaEvent] = {}
        for step in steps:
            stream = self._streams[step.lane]
            for event in [written[name] for name in step.inputs if name in written] or [start]:
                stream.wait_for(event)
            self._bound[step].enqueue(stream)
            written |= dict.fromkeys(step.outputs, stream.record(self._device.event()))
        for event in written.values():
            self._main.wait_for(event)

    def _upload(self, names: Collection[str]) -> None:
        for name in names:
            self._main.upload(self._arrays[name], self._buffer(name))

    def _finish(self) -> None:
        self._main.record(self._device.event()).wait()

    def _buffer(self, name: str) -> DeviceBuffer:
        if name not in self._buffers:
            self._buffers[name] = self._device.buffer(self._plan.tensors[name].nbytes)
        return self._buffers[name]

    def _array(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            self._arrays[name] = self._device.pinned_zeros(self._plan.tensors[name])
        return self._arrays[name]
