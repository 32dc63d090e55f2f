"""A loaded engine, behind what differs between TensorRT 8.6 and its successors."""

from collections.abc import Mapping

from foveanet_ros.runtime.tensorrt.context import GpuCallError, Handle
from foveanet_ros.runtime.tensorrt.device import CudaStream, Device, DeviceBuffer


class EngineLoadError(GpuCallError):
    """TensorRT does not take these bytes, although the GPU works."""

    name = ""


class Engine(Handle):
    """The weights and kernels, which all cameras share."""

    def __init__(self, device: Device, name: str, serialised: bytes) -> None:
        super().__init__(device.context, device.loader.native.deserialize_cuda_engine(serialised))
        if self.native is None:
            error = EngineLoadError(f"TensorRT cannot load {name}: {device.library.last_error()}")
            error.name = name
            raise error
        self.name = name
        self.has_v2_memory = hasattr(self.native, "device_memory_size_v2")  # From 10.1 on.
        self.scratch_bytes: int = (
            self.native.device_memory_size_v2 if self.has_v2_memory else self.native.device_memory_size
        )


class BoundEngine(Handle):
    """An execution context, with the buffer for each of its ports and its scratch memory."""

    def __init__(
        self, device: Device, engine: Engine, ports: Mapping[str, DeviceBuffer], scratch: DeviceBuffer
    ) -> None:
        self._library = device.library
        self._engine = engine
        self._buffers = [*ports.values(), scratch]  # TensorRT holds only their addresses.
        if engine.has_v2_memory:
            strategy = device.library.trt.ExecutionContextAllocationStrategy.USER_MANAGED
            super().__init__(device.context, engine.native.create_execution_context(strategy))
        else:
            super().__init__(device.context, engine.native.create_execution_context_without_device_memory())
        if self.native is None:
            raise self._failure("make a context for")
        if engine.has_v2_memory:
            self.native.set_device_memory(scratch.address, scratch.nbytes)
        else:
            self.native.device_memory = scratch.address
        for port, buffer in ports.items():
            if not self.native.set_tensor_address(port, buffer.address):
                raise self._failure(f"bind {port} of")

    def enqueue(self, stream: CudaStream) -> None:
        if not self.native.execute_async_v3(stream.handle):
            raise self._failure("run")

    def _failure(self, action: str) -> GpuCallError:
        return GpuCallError(f"TensorRT could not {action} {self._engine.name}: {self._library.last_error()}")
