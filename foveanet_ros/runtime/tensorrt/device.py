"""The GPU: PyCUDA for memory and streams, cuda-bindings for CUDA graphs, and TensorRT for engines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import psutil
from numpy.typing import NDArray

from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.graph import TensorSpec
from foveanet_ros.runtime.tensorrt.context import NON_BLOCKING, GpuCallError, Handle, PrimaryContext
from foveanet_ros.runtime.tensorrt.library import TensorRTLibrary, install_remedy


class Platform(NamedTuple):
    """All that an engine is tuned to. Jetson modules of one name differ in the last three."""

    tensorrt: str
    gpu: str
    architecture: str
    multiprocessors: int
    l2_cache_bytes: int
    bus_bits: int

    def __str__(self) -> str:
        return (
            f"{self.gpu} ({self.architecture}, {self.multiprocessors} SMs, {self.l2_cache_bytes // 1024} KiB L2, "
            f"{self.bus_bits}-bit bus), TensorRT {self.tensorrt}"
        )


class DeviceBuffer(Handle):
    def __init__(self, context: PrimaryContext, cuda: Any, nbytes: int) -> None:
        super().__init__(context, cuda.mem_alloc(nbytes))
        self.address = int(self.native)
        self.nbytes = nbytes


class CudaEvent(Handle):
    def wait(self) -> None:
        self.native.synchronize()

    def seconds_since(self, start: "CudaEvent") -> float:
        return float(self.native.time_since(start.native)) / 1000


@dataclass
class CudaGraph:
    executable: Any


class CudaStream(Handle):
    def __init__(self, context: PrimaryContext, cuda: Any, driver: Any) -> None:
        super().__init__(context, cuda.Stream(NON_BLOCKING))
        self.handle: int = self.native.handle
        self._context = context
        self._cuda = cuda
        self._driver = driver

    def upload(self, source: NDArray[Any], target: DeviceBuffer) -> None:
        self._cuda.memcpy_htod_async(target.address, source, self.native)

    def download(self, source: DeviceBuffer, target: NDArray[Any]) -> None:
        self._cuda.memcpy_dtoh_async(target, source.address, self.native)

    def record(self, event: CudaEvent) -> CudaEvent:
        event.native.record(self.native)
        return event

    def wait_for(self, event: CudaEvent) -> None:
        self.native.wait_for_event(event.native)

    def capture(self, enqueue: Callable[[], None]) -> CudaGraph:
        """The work that `enqueue` puts on this stream, and on streams that fork from it."""
        driver = self._driver
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL  # Other cameras go on meanwhile.
        _checked(*driver.cuStreamBeginCapture(self.handle, mode))
        try:
            enqueue()
        finally:
            ended = driver.cuStreamEndCapture(self.handle)
        captured = _checked(*ended)
        try:
            graph = CudaGraph(_checked(*driver.cuGraphInstantiate(captured, 0)))
        finally:
            driver.cuGraphDestroy(captured)
        self._context.free_after(graph, partial(driver.cuGraphExecDestroy, graph.executable))
        return graph

    def launch(self, graph: CudaGraph) -> None:
        _checked(*self._driver.cuGraphLaunch(graph.executable, self.handle))


class Device:
    """The first visible GPU. Make its objects inside `context.setup()`. Each is freed when it is dropped."""

    def __init__(self, cuda: Any, driver: Any, trt: Any) -> None:
        self._cuda = cuda
        self._driver = driver
        self.library = TensorRTLibrary(trt)
        try:
            cuda.init()
            _checked(*driver.cuInit(0))  # It finds the driver by itself, and raises RuntimeError if it cannot.
            device, attributes = cuda.Device(0), cuda.device_attribute
            self.platform = Platform(
                self.library.version,
                device.name(),
                "sm{}{}".format(*device.compute_capability()),
                device.get_attribute(attributes.MULTIPROCESSOR_COUNT),
                device.get_attribute(attributes.L2_CACHE_SIZE),
                device.get_attribute(attributes.GLOBAL_MEMORY_BUS_WIDTH),
            )
            major, minor = divmod(cuda.get_driver_version() // 10, 100)
            self.driver_version = f"{major}.{minor}"
            self._shares_host_memory = bool(device.get_attribute(attributes.INTEGRATED))
            self.context = PrimaryContext(cuda, device)
        except (cuda.Error, GpuCallError, RuntimeError) as error:
            raise BackendError(f"No usable NVIDIA GPU ({error}). Check the driver with `nvidia-smi`.") from None
        with self.context.setup():
            self.loader = Handle(self.context, self.library.start(trt.Runtime))

    def stream(self) -> CudaStream:
        return CudaStream(self.context, self._cuda, self._driver)

    def event(self, timed: bool = False) -> CudaEvent:
        flags = self._cuda.event_flags.BLOCKING_SYNC  # Or else each wait spins a CPU core.
        if not timed:
            flags |= self._cuda.event_flags.DISABLE_TIMING
        return CudaEvent(self.context, self._cuda.Event(flags))

    def buffer(self, nbytes: int) -> DeviceBuffer:
        return DeviceBuffer(self.context, self._cuda, max(nbytes, 1))

    def pinned_zeros(self, spec: TensorSpec) -> NDArray[Any]:
        """Host memory that a stream can copy while the host goes on."""
        array: NDArray[Any] = self._cuda.pagelocked_zeros(spec.shape, spec.dtype)
        allocation: Any = array.base
        self.context.free_after(array, allocation.free)
        return array

    def available_bytes(self) -> int:
        """What another process could take now, both on the host and on the GPU."""
        on_host = int(psutil.virtual_memory().available)
        if self._shares_host_memory:  # There CUDA's figure leaves out the page cache, which the kernel gives up.
            return on_host
        with self.context.current():
            return min(on_host, int(self._cuda.mem_get_info()[0]))


@cache
def open_device() -> Device:
    """For entry points, which pass it on. Like its primary context and its logger, it lasts as long as the process."""
    try:
        import pycuda.driver as cuda
        import tensorrt
        from cuda.bindings import driver
    except (ImportError, OSError) as error:
        raise BackendError(f"TensorRT is not available ({error}). {install_remedy()}") from None
    return Device(cuda, driver, tensorrt)


def _checked(status: Any, value: Any = None) -> Any:
    if int(status):
        cause = status.name.removeprefix("CUDA_ERROR_").replace("_", " ").lower()
        raise GpuCallError(f"CUDA reported: {cause}")
    return value
