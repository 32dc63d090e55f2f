"""An emulated GPU, which holds its callers to CUDA's rules. It says nothing about real kernels or their speed.

With this folder on the path, `pycuda`, `cuda.bindings` and `tensorrt` are the stand-ins beside this file, in child
processes too. Work runs on the CPU as soon as it is enqueued. Vector clocks tell whether a real GPU could have run it
in another order, and a download reaches the host only when the host has waited for it.

$EMULATED_GPU holds a JSON object with any of the keys of `DEFAULTS`.
"""

import functools
import itertools
import json
import os
import threading
from pathlib import Path

import numpy as np

DEFAULTS = {
    "tensorrt": "10.3.0",
    "tensorrt_cuda": 12000,  # The CUDA that TensorRT was built for.
    "driver": 12060,
    "devices": 1,
    "multiprocessors": 16,
    "l2_cache": 4 << 20,
    "bus_width": 256,
    "integrated": 0,
    "memory": 1 << 34,
    "rounding": False,  # Whether FP16 and INT8 engines round their layers' outputs to FP16's digits.
    "faults": [],  # Of engines as they are built: see `emulated_kernels`.
    "load_error": None,  # A CUDA error that loading any engine meets.
    "fatal_file": None,  # While this file exists, a launch meets an illegal address.
    "violations": None,  # A file that collects broken rules, from destructors and child processes too.
}
POISON = 0xFF  # NaN as a float, and 255 as a class.
OUT_OF_MEMORY, ILLEGAL_ADDRESS = "out of memory", "an illegal memory access was encountered"


def setting(name):
    return json.loads(os.environ.get("EMULATED_GPU", "{}")).get(name, DEFAULTS[name])


class Violation(AssertionError):
    """On a real GPU this might pass, crash or give wrong numbers."""


class CudaFailure(Exception):
    """What CUDA would report. Each binding turns it into its own kind of error."""


def violation(text):
    if path := setting("violations"):
        with Path(path).open("a") as file:
            print(text, file=file)
    return Violation(text)


class Clock(dict):
    """For each timeline, how much of its work is certain to be done."""

    def join(self, other):
        for timeline, tick in other.items():
            self[timeline] = max(tick, self.get(timeline, 0))

    def has_seen(self, timeline, tick):
        return self.get(timeline, 0) >= tick


class Timeline:
    """A stream, or one branch of a CUDA graph."""

    def __init__(self):
        self.clock = Clock()
        self.seconds = 0.0
        self.capture = None
        self.last_nodes = set()  # In a capture: what its next node depends on.

    def tick(self):
        self.clock.join(GPU.host_clock)
        self.clock[self] = self.clock.get(self, 0) + 1
        return self, self.clock[self]


class Memory:
    def __init__(self, size):
        self.bytes = np.full(size, POISON, np.uint8)
        self.is_freed = self.is_written = False
        self.last_write, self.reads = None, {}

    def use(self, timeline, who, writes):
        """Call this after `timeline.tick`."""
        if self.is_freed:
            raise violation(f"{who} uses memory that was freed")
        if not writes and not self.is_written:
            raise violation(f"{who} reads memory that nothing has written")
        earlier = [self.last_write, *(self.reads.values() if writes else ())]
        for other, moment in filter(None, earlier):
            if not timeline.clock.has_seen(*moment):
                raise violation(f"{who} races with {other}")
        access = who, (timeline, timeline.clock[timeline])
        if writes:
            self.last_write, self.reads, self.is_written = access, {}, True
        else:
            self.reads[timeline] = access


class Capture:
    def __init__(self, origin):
        self.origin, self.thread = origin, threading.get_ident()
        self.nodes = []  # Each is some work, and the indices of the nodes that it waits for.
        self.streams = {origin}
        self.is_spoilt = False


class Graph:
    """Each node has a timeline of its own, so nodes are ordered by their edges and by nothing else."""

    def __init__(self, nodes):
        self.nodes = nodes
        self.timelines = [Timeline() for _ in nodes]
        self.is_destroyed = False

    def run(self, stream):
        try:
            self._run_nodes(stream)
        finally:
            for timeline in self.timelines:
                stream.clock.join(timeline.clock)
                stream.seconds = max(stream.seconds, timeline.seconds)

    def _run_nodes(self, stream):
        for (work, after), timeline in zip(self.nodes, self.timelines, strict=True):
            sources = [stream, *(self.timelines[index] for index in after)]
            for source in sources:
                timeline.clock.join(source.clock)
            timeline.seconds = max(source.seconds for source in sources)
            timeline.tick()
            work(timeline)


class Gpu:
    def __init__(self):
        self.lock = threading.RLock()
        self.host_clock = Clock()
        self.streams, self.memory, self.captures = {}, {}, []
        self.live = dict.fromkeys(["memory", "pinned", "stream", "event", "graph", "engine", "context"], 0)
        self.used_bytes = 0
        self.fatal_error = None
        self.spinning_waits = 0
        self._on_completion = []
        self._addresses = itertools.count(1 << 40, 1 << 32)
        self._threads = threading.local()

    @property
    def context_stack(self):
        return vars(self._threads).setdefault("stack", [])

    def enter(self):
        """What every call checks."""
        if not self.context_stack:
            raise violation("A call has no current context")
        if self.fatal_error:
            raise CudaFailure(self.fatal_error)

    def enter_unsafe(self, call):
        """For a call that a capture does not allow on its own thread."""
        self.enter()
        for capture in self.captures:
            if capture.thread == threading.get_ident():
                capture.is_spoilt = True
                raise violation(f"{call} in the middle of a capture")

    def created(self, kind):
        self.live[kind] += 1

    def destroyed(self, kind, frees_memory=True):
        """Freeing waits for the whole device, which no capture on any thread survives."""
        self.live[kind] -= 1
        if self.fatal_error:
            return
        if not self.context_stack:
            raise violation(f"Freeing outside the context: {kind}")
        if frees_memory and self.captures:
            for capture in self.captures:
                capture.is_spoilt = True
            raise violation(f"Freeing in the middle of a capture: {kind}")

    def reserve(self, size):
        if self.used_bytes + size > setting("memory"):
            raise CudaFailure(OUT_OF_MEMORY)
        self.used_bytes += size

    def allocate(self, size):
        self.enter_unsafe("Allocating")
        if size < 1:
            raise CudaFailure("invalid argument")
        self.reserve(size)
        address = next(self._addresses)
        self.memory[address] = Memory(size)
        return address

    def free(self, address):
        memory = self.memory[address]
        self.used_bytes -= len(memory.bytes)
        memory.bytes[:] = POISON
        memory.is_freed, memory.bytes = True, memory.bytes[:0].copy()

    def access(self, address, size, timeline, who, writes):
        if (memory := self.memory.get(address)) is None:
            raise violation(f"{who} has no memory at {address}")
        memory.use(timeline, who, writes)
        if size > len(memory.bytes):
            raise violation(f"{who} needs {size} bytes of a buffer of {len(memory.bytes)}")
        return memory.bytes[:size]

    def new_stream(self):
        handle = next(self._addresses)
        self.streams[handle] = Timeline()
        return handle

    def stream(self, handle):
        if handle not in self.streams:
            raise violation("A stream is used after it was destroyed")
        return self.streams[handle]

    def enqueue(self, stream, work):
        """`work` takes the timeline that it runs on."""
        self.enter()
        if capture := stream.capture:
            capture.nodes.append((work, stream.last_nodes))
            stream.last_nodes = {len(capture.nodes) - 1}
        else:
            stream.tick()
            work(stream)

    def on_completion(self, timeline, action):
        self._on_completion.append(((timeline, timeline.clock[timeline]), action))

    def host_waits(self, clock):
        self.enter_unsafe("Waiting")
        self.host_clock.join(clock)
        pending, self._on_completion = self._on_completion, []
        for moment, action in pending:
            if self.host_clock.has_seen(*moment):
                action()
            else:
                self._on_completion.append((moment, action))

    def begin_capture(self, stream):
        self.enter()
        if stream.capture:
            raise CudaFailure("illegal state")
        stream.capture, stream.last_nodes = Capture(stream), set()
        self.captures.append(stream.capture)

    def end_capture(self, stream):
        capture = stream.capture
        if capture is None or capture.origin is not stream or capture.thread != threading.get_ident():
            raise violation("A capture must end on the stream and the thread that began it")
        self.captures.remove(capture)
        for member in capture.streams:
            member.capture = None
        self.enter()
        if capture.is_spoilt:
            raise CudaFailure("stream capture invalidated")
        joined = set(stream.last_nodes)
        for index in reversed(range(len(capture.nodes))):
            if index not in joined:
                raise CudaFailure("stream capture unjoined")
            joined |= capture.nodes[index][1]
        return capture.nodes


GPU = Gpu()


def atomic(function):
    @functools.wraps(function)
    def locked(*arguments, **options):
        with GPU.lock:
            return function(*arguments, **options)

    return locked
