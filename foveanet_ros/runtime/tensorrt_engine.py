"""A loaded engine, behind what differs between TensorRT 8.6 and its successors."""

from dataclasses import dataclass
from typing import Any

from foveanet_ros.errors import BackendError


@dataclass
class Engine:
    trt: Any
    loaded: Any
    loader: Any  # Must outlive it.

    @property
    def scratch_bytes(self) -> int:
        return int(self.loaded.device_memory_size if self._is_old else self.loaded.device_memory_size_v2)

    def context(self, scratch: int, size: int) -> Any:
        """An execution context that works in the caller's memory."""
        if self._is_old:
            context = self.loaded.create_execution_context_without_device_memory()
        else:
            context = self.loaded.create_execution_context(self.trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        if context is None:
            raise BackendError("The GPU has no memory left for an engine. Stop other programs, or use fewer cameras.")
        if self._is_old:
            context.device_memory = scratch
        else:
            context.set_device_memory(scratch, size)
        return context

    @property
    def _is_old(self) -> bool:
        return not hasattr(self.loaded, "device_memory_size_v2")
