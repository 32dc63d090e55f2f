"""The GPU and the libraries that drive it: PyCUDA for memory and streams, cuda-bindings for CUDA graphs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from foveanet_ros.errors import BackendError

NON_BLOCKING = 1


class Gpu:
    """The first visible device, through its primary context."""

    def __init__(self) -> None:
        try:
            import pycuda.driver as cuda
            import tensorrt
            from cuda.bindings import driver
        except ImportError as error:
            raise BackendError(
                f"TensorRT is not available ({error}). "
                "With an NVIDIA GPU, run `pip install '.[tensorrt]'` in the project's folder, then `foveanet doctor`."
            ) from None
        self.cuda, self.trt, self._driver = cuda, tensorrt, driver
        try:
            cuda.init()
            device = cuda.Device(0)
            self._context = device.retain_primary_context()
        except cuda.Error as error:
            raise BackendError(f"No usable NVIDIA GPU ({error}). Check the driver with `nvidia-smi`.") from None
        major, minor = device.compute_capability()
        self.description = f"{device.name()} (sm{major}{minor}), TensorRT {tensorrt.__version__}"
        self.logger = tensorrt.Logger(tensorrt.Logger.ERROR)
        # Allocating or freeing in one thread can spoil a capture in another.
        self.setup_lock = threading.RLock()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes the context current on this thread, and reports CUDA's errors as ours."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self.cuda.Error as error:
            raise _failure(error) from error

    def stream(self) -> Any:
        return self.cuda.Stream(NON_BLOCKING)

    def capture(self, stream: Any, enqueue: Callable[[], None]) -> Any:
        """A CUDA graph of the work that `enqueue` puts on `stream`, and on streams that fork from it."""
        driver = self._driver
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _check(*driver.cuStreamBeginCapture(stream.handle, mode))
        try:
            enqueue()
        finally:
            ended = driver.cuStreamEndCapture(stream.handle)
        graph = _check(*ended)
        try:
            return _check(*driver.cuGraphInstantiate(graph, 0))
        finally:
            driver.cuGraphDestroy(graph)

    def launch(self, graph: Any, stream: Any) -> None:
        _check(*self._driver.cuGraphLaunch(graph, stream.handle))

    def destroy(self, graph: Any) -> None:
        self._driver.cuGraphExecDestroy(graph)


@cache
def open_gpu() -> Gpu:
    return Gpu()


def _check(status: Any, value: Any = None) -> Any:
    if int(status):
        raise _failure(status.name)
    return value


def _failure(cause: object) -> BackendError:
    return BackendError(f"The GPU failed ({cause}). Check its free memory with `nvidia-smi`; if it persists, restart.")
