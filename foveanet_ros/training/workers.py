"""This process's device, and its place among the processes that `torchrun` started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed, nn

from foveanet_ros.runtime.processor import processor


@dataclass(frozen=True)
class Worker:
    device: torch.device
    rank: int = 0
    count: int = 1
    mixed_precision: bool = False

    @property
    def leads(self) -> bool:
        """Only the first worker validates, reports and writes."""
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.mixed_precision)

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replaces each tensor by its mean over the workers."""
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.count
            distributed.all_reduce(flat)
            for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def average_statistics(self, module: nn.Module) -> None:
        if buffers := [buffer for name, buffer in module.named_buffers() if "running_" in name]:
            self.average(buffers)

    def agree(self, value: float) -> float:
        """The first worker's value. Clocks differ, and all must take the same number of steps."""
        shared = torch.tensor(value, dtype=torch.float64)
        if self.count > 1:
            distributed.broadcast(shared, 0)
        return shared.item()

    def wait(self) -> None:
        self.average([torch.zeros(1)])


def seeded(*keys: int) -> np.random.Generator:
    """A generator that depends only on `keys`. It seeds PyTorch's too."""
    rng = np.random.default_rng(keys)
    torch.manual_seed(int(rng.integers(2**62)))
    return rng


@contextmanager
def join(mixed_precision: bool = True) -> Iterator[Worker]:
    device = torch.device("cpu")
    if on_gpu := torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.set_float32_matmul_precision("high")
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else processor().has_bf16
    mixed_precision = mixed_precision and has_bf16
    if not distributed.is_torchelastic_launched():
        yield Worker(device, mixed_precision=mixed_precision)
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    try:
        yield Worker(device, distributed.get_rank(), distributed.get_world_size(), mixed_precision)
    finally:
        distributed.destroy_process_group()
