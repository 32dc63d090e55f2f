"""One camera on the GPU. A frame is one CUDA graph, in which the lanes' engines run side by side."""

import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from foveanet_ros.errors import BackendError
from foveanet_ros.pipeline import Step, phases_for, steps_for
from foveanet_ros.runtime.gpu import Gpu
from foveanet_ros.runtime.graph import Stage
from foveanet_ros.runtime.plan import PER_FRAME_INPUTS, Arrays, Plan, Requests
from foveanet_ros.runtime.tensorrt_engine import Engine


class _Phase(NamedTuple):
    uploads: Collection[str]
    graph: Any
    downloads: Collection[str]
    done: Any


@dataclass
class _Holdings:
    """All that a program has on the GPU. It must be freed with the context current, in this order."""

    phases: dict[Requests, list[_Phase]] = field(default_factory=dict)
    contexts: dict[Step, Any] = field(default_factory=dict)
    engines: dict[Step, Engine] = field(default_factory=dict)
    device: dict[str, Any] = field(default_factory=dict)
    host: Arrays = field(default_factory=dict)
    scratch: list[Any] = field(default_factory=list)
    streams: list[Any] = field(default_factory=list)  # One for each lane.

    def free(self, gpu: Gpu) -> None:
        with suppress(BackendError), gpu.setup_lock, gpu.current():
            for graph in [phase.graph for phases in self.phases.values() for phase in phases]:
                gpu.destroy(graph)
            for holding in vars(self).values():
                holding.clear()


class TensorRTProgram:
    def __init__(
        self, gpu: Gpu, engines_for: Callable[[Collection[Stage]], list[Engine]], plan: Plan, constants: Arrays
    ) -> None:
        self._gpu, self._engines_for, self._plan, self._held = gpu, engines_for, plan, _Holdings()
        self._free = weakref.finalize(self, self._held.free, self._gpu)
        with self._gpu.setup_lock, self._gpu.current():
            self._held.streams += [self._gpu.stream() for _ in range(1 + max(step.lane for step in plan.steps))]
            stream = self._held.streams[0]
            self.inputs = self._held.host
            for name in PER_FRAME_INPUTS:
                self._host(name)
            for name, values in constants.items():
                self._host(name)[:] = values
                self._gpu.cuda.memcpy_htod_async(self._device(name), self._host(name), stream)
            stream.synchronize()

    def load(self, requests: Requests) -> None:
        held = self._held
        if requests in held.phases:
            return
        phases = phases_for(requests, self._plan.steps)
        new = {step: self._plan.stages[step] for steps in phases for step in steps if step not in held.contexts}
        held.engines |= zip(new, self._engines_for(new.values()), strict=True)
        with self._gpu.setup_lock, self._gpu.current():
            for lane in {step.lane for step in new}:
                self._attach([step for step in new if step.lane == lane])
            held.phases[requests] = [self._capture(*phase) for phase in zip(phases, requests, strict=True)]

    def run(self, requests: Requests) -> Iterator[Arrays]:
        gpu, held = self._gpu, self._held
        stream = held.streams[0]
        with gpu.current():
            for phase in held.phases[requests]:
                for name in phase.uploads:  # Outside the graph, so that they travel while it is being launched.
                    gpu.cuda.memcpy_htod_async(held.device[name], held.host[name], stream)
                gpu.launch(phase.graph, stream)
                for name in phase.downloads:
                    gpu.cuda.memcpy_dtoh_async(held.host[name], held.device[name], stream)
                phase.done.record(stream)
        for phase in held.phases[requests]:
            with gpu.current():
                phase.done.synchronize()
            yield {name: held.host[name] for name in phase.downloads}

    def profile(self, tensors: frozenset[str]) -> dict[Step, float]:
        gpu, stream, seconds = self._gpu, self._held.streams[0], {}
        with gpu.setup_lock, gpu.current():
            start, end = gpu.cuda.Event(), gpu.cuda.Event()
            for step in steps_for(tensors, self._plan.steps):
                graph = gpu.capture(stream, partial(self._execute, step, stream))
                gpu.launch(graph, stream)  # A graph's first launch also uploads it.
                start.record(stream)
                gpu.launch(graph, stream)
                end.record(stream).synchronize()
                seconds[step] = end.time_since(start) / 1000
                gpu.destroy(graph)
        return seconds

    def close(self) -> None:
        self._free()

    def _capture(self, steps: Sequence[Step], downloads: Collection[str]) -> _Phase:
        stream = self._held.streams[0]
        self._enqueue(steps)  # The first run allocates, which a capture must not.
        stream.synchronize()
        for name in downloads:
            self._host(name)
        uploads = [name for name in PER_FRAME_INPUTS if any(name in step.inputs for step in steps)]
        return _Phase(uploads, self._gpu.capture(stream, partial(self._enqueue, steps)), downloads, self._event())

    def _enqueue(self, steps: Sequence[Step]) -> None:
        """A step waits for those before it in its lane, and for those that write its inputs."""
        main = self._held.streams[0]
        start, written = self._event().record(main), dict[str, Any]()
        for step in steps:
            stream = self._held.streams[step.lane]
            for event in [written[name] for name in step.inputs if name in written] or [start]:
                stream.wait_for_event(event)
            self._execute(step, stream)
            written |= dict.fromkeys(step.outputs, self._event().record(stream))
        for event in written.values():
            main.wait_for_event(event)

    def _execute(self, step: Step, stream: Any) -> None:
        if not self._held.contexts[step].execute_async_v3(stream.handle):
            raise BackendError(f"TensorRT could not run {self._plan.stages[step]}. Check the GPU with `nvidia-smi`.")

    def _attach(self, steps: Sequence[Step]) -> None:
        """The steps of a lane never overlap, so they share their scratch memory."""
        held = self._held
        size = max(1, *(held.engines[step].scratch_bytes for step in steps))
        held.scratch.append(self._gpu.cuda.mem_alloc(size))
        for step in steps:
            stage, context = self._plan.stages[step], held.engines[step].context(int(held.scratch[-1]), size)
            for (port, _), name in zip(stage.inputs + stage.outputs, step.inputs + step.outputs, strict=True):
                context.set_tensor_address(port, int(self._device(name)))
            held.contexts[step] = context

    def _event(self) -> Any:
        return self._gpu.cuda.Event(self._gpu.cuda.event_flags.DISABLE_TIMING)

    def _device(self, name: str) -> Any:
        if name not in self._held.device:
            self._held.device[name] = self._gpu.cuda.mem_alloc(self._plan.tensors[name].nbytes)
        return self._held.device[name]

    def _host(self, name: str) -> Any:
        if name not in self._held.host:
            self._held.host[name] = self._gpu.cuda.pagelocked_zeros(*self._plan.tensors[name])
        return self._held.host[name]
