"""`pycuda.driver`, with the rules of its src/cpp/cuda.hpp: an object needs its context, also to be destroyed."""

import functools
import math
from enum import Enum, IntFlag

import numpy as np
from emulated_gpu import GPU, OUT_OF_MEMORY, POISON, Clock, CudaFailure, atomic, setting, violation


class Error(Exception):
    pass


class LogicError(Error):
    pass


class MemoryError(Error):
    pass


class RuntimeError(Error):
    pass


class event_flags(IntFlag):
    DEFAULT = 0
    BLOCKING_SYNC = 1
    DISABLE_TIMING = 2


class device_attribute(Enum):
    MULTIPROCESSOR_COUNT = "multiprocessors"
    L2_CACHE_SIZE = "l2_cache"
    GLOBAL_MEMORY_BUS_WIDTH = "bus_width"
    INTEGRATED = "integrated"


def _call(function):
    @atomic
    @functools.wraps(function)
    def guarded(*arguments, **options):
        try:
            return function(*arguments, **options)
        except CudaFailure as failure:
            kind = MemoryError if str(failure) == OUT_OF_MEMORY else LogicError
            raise kind(f"{function.__qualname__} failed: {failure}") from None

    return guarded


def init():
    if not setting("devices"):
        raise RuntimeError("cuInit failed: no CUDA-capable device is detected")


def get_driver_version():
    return setting("driver")


class Device:
    def __init__(self, ordinal):
        assert ordinal < setting("devices")

    def name(self):
        return "Emulated GPU"

    def compute_capability(self):
        return 8, 7

    def get_attribute(self, attribute):
        return setting(attribute.value)

    def retain_primary_context(self):
        return Context()


class Context:
    """Each thread has a stack of its own."""

    def push(self):
        GPU.context_stack.append(self)

    @staticmethod
    def pop():
        if not GPU.context_stack:
            raise LogicError("context::pop failed: cannot pop non-current context")
        GPU.context_stack.pop()

    @staticmethod
    @_call
    def synchronize():
        if GPU.captures:
            raise violation("The context is synchronised while a stream is being captured")
        everything = Clock()
        for stream in GPU.streams.values():
            everything.join(stream.clock)
        GPU.host_waits(everything)


class Stream:
    handle = None

    @_call
    def __init__(self, flags=0):
        GPU.enter()
        if flags != 1:
            raise violation("A blocking stream waits for the default stream, which spoils its captures")
        self.handle = GPU.new_stream()
        GPU.created("stream")

    @_call
    def synchronize(self):
        timeline = GPU.stream(self.handle)
        GPU.spinning_waits += not GPU.host_clock.has_seen(timeline, timeline.clock.get(timeline, 0))
        GPU.host_waits(timeline.clock)

    @_call
    def wait_for_event(self, event):
        GPU.enter()
        timeline = GPU.stream(self.handle)
        if event.capture:
            if event.capture not in GPU.captures or timeline.capture not in (None, event.capture):
                raise CudaFailure("operation not permitted on an event last recorded in a capturing stream")
            if timeline.capture is None:
                timeline.capture, timeline.last_nodes = event.capture, set()
                event.capture.streams.add(timeline)
            timeline.last_nodes = timeline.last_nodes | event.nodes
        elif timeline.capture:
            timeline.capture.is_spoilt = True
            raise CudaFailure("dependency created on uncaptured work in another stream")
        else:
            timeline.clock.join(event.clock)

    @atomic
    def __del__(self):
        if self.handle:
            del GPU.streams[self.handle]
            GPU.destroyed("stream", frees_memory=False)


class Event:
    clock = None

    @_call
    def __init__(self, flags=0):
        GPU.enter()
        self.flags, self.clock, self.capture = flags, Clock(), None
        GPU.created("event")

    @_call
    def record(self, stream):
        GPU.enter()
        timeline = GPU.stream(stream.handle)
        self.capture, self.nodes = timeline.capture, timeline.last_nodes
        if not self.capture:
            self.moment = timeline.tick()
            self.clock, self.seconds = Clock(timeline.clock), timeline.seconds
        return self

    @_call
    def synchronize(self):
        if self.capture:
            raise CudaFailure("operation not permitted on an event last recorded in a capturing stream")
        GPU.spinning_waits += not self.flags & event_flags.BLOCKING_SYNC
        GPU.host_waits(self.clock)
        return self

    @_call
    def time_since(self, start):
        GPU.enter()
        if (self.flags | start.flags) & event_flags.DISABLE_TIMING:
            raise CudaFailure("invalid resource handle")
        if not all(GPU.host_clock.has_seen(*event.moment) for event in (start, self)):
            raise CudaFailure("device not ready")
        return 1000 * (self.seconds - start.seconds)

    @atomic
    def __del__(self):
        if self.clock is not None:
            GPU.destroyed("event", frees_memory=False)


class _Allocation:
    is_valid = False

    @atomic
    def free(self):
        if not self.is_valid:
            raise LogicError("free failed: invalid resource handle")
        self.is_valid = False
        self.release()

    def __del__(self):
        if self.is_valid:
            self.free()


class DeviceAllocation(_Allocation):
    def __int__(self):
        return self.address

    def release(self):
        GPU.free(self.address)
        GPU.destroyed("memory")


class PagelockedHostAllocation(_Allocation, bytearray):
    def release(self):
        np.frombuffer(self, np.uint8)[:] = POISON
        GPU.destroyed("pinned")


@_call
def mem_alloc(size):
    allocation = DeviceAllocation()
    allocation.address, allocation.is_valid = GPU.allocate(size), True
    GPU.created("memory")
    return allocation


@_call
def pagelocked_zeros(shape, dtype):
    GPU.enter_unsafe("Allocating")
    allocation = PagelockedHostAllocation(math.prod(shape) * np.dtype(dtype).itemsize)
    allocation.is_valid = True
    GPU.created("pinned")
    return np.ndarray(shape, dtype, buffer=allocation)


@_call
def mem_get_info():
    GPU.enter()
    return setting("memory") - GPU.used_bytes, setting("memory")


def _pinned(array):
    """A copy holds the memory's address, not the array."""
    if not isinstance(array.base, PagelockedHostAllocation):
        raise violation("A copy to or from pageable memory makes the host wait")
    return array.base


def _bytes_of(allocation):
    if not allocation.is_valid:
        raise violation("A copy uses pinned memory that was freed")
    return np.frombuffer(allocation, np.uint8)


@_call
def memcpy_htod_async(dest, src, stream):
    host, address = _pinned(src), int(dest)

    def upload(timeline):
        sent = _bytes_of(host).copy()
        GPU.access(address, len(sent), timeline, "An upload", writes=True)[:] = sent

        def complete():
            if not np.array_equal(_bytes_of(host), sent):
                raise violation("The host changed memory that an upload was reading")

        GPU.on_completion(timeline, complete)

    GPU.enqueue(GPU.stream(stream.handle), upload)


@_call
def memcpy_dtoh_async(dest, src, stream):
    host, address = _pinned(dest), int(src)

    def download(timeline):
        received = GPU.access(address, len(host), timeline, "A download", writes=False).copy()
        _bytes_of(host)[:] = POISON
        GPU.on_completion(timeline, lambda: np.copyto(_bytes_of(host), received))

    GPU.enqueue(GPU.stream(stream.handle), download)
