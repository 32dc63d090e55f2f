"""Runs a frozen network once over a set of examples, so that a head can learn from its features in minutes."""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from foveanet_ros.runtime.cpu import CpuRuntime
from foveanet_ros.runtime.cpu_rewrites import sign_by_comparing
from foveanet_ros.training.workers import Worker

Example = Sequence[Tensor]  # Maps of one picture, each (1, channels, height, width) at a stride of its own.
Extractor = Callable[[Tensor], Sequence[Tensor]]


class FeatureCache:
    """Examples on disk, in FP16. Each group of them appears whole or not at all, so filling can resume."""

    def __init__(self, folder: Path, worker: Worker) -> None:
        self.folder, self.worker = folder, worker
        self._examples: list[tuple[Path, int]] = []

    def fill(self, groups: int, size: int, make: Callable[[int], Iterable[Example]]) -> None:
        """`make` gives the `size` examples of the group with that number. The workers share the job."""
        self.folder.mkdir(parents=True, exist_ok=True)
        paths = [self.folder / f"{number}.pt" for number in range(groups)]
        own = [number for number in range(self.worker.rank, groups, self.worker.count) if not paths[number].exists()]
        for number in tqdm(own, "Caching features", leave=False, disable=None if self.worker.leads else True):
            group = [[_packed(part) for part in example] for example in make(number)]
            torch.save(group, partial := paths[number].with_suffix(".partial"))
            partial.replace(paths[number])
        self.worker.wait()
        self._examples = [(path, place) for path in paths for place in range(size)]

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> Example:
        """Mapped from its file, so only what is used of it is read."""
        path, place = self._examples[index]
        return torch.load(path, mmap=True, weights_only=True)[place]

    def draw(self, rng: np.random.Generator, count: int, window: Sequence[int], stride: int) -> tuple[Tensor, ...]:
        """A batch of random windows of random examples, on the device.

        `window` is a width and a height in pixels, and `stride` that of an example's first and coarsest map.
        """
        examples = [self[index] for index in rng.integers(len(self), size=count)]
        cells = np.min([np.array(window[::-1]) // stride, *(example[0].shape[2:] for example in examples)], 0)
        windows = [_random_window(rng, example, cells) for example in examples]
        return tuple(torch.cat(parts).to(self.worker.device).float() for parts in zip(*windows, strict=True))


def _packed(part: Tensor) -> Tensor:
    order = torch.channels_last if part.ndim == 4 else torch.contiguous_format
    return part.to("cpu", torch.float16, memory_format=order, copy=True)


def _random_window(rng: np.random.Generator, example: Example, cells: Sequence[int]) -> Example:
    grid = np.array(example[0].shape[2:])
    return window_at(example, rng.integers(grid - cells + 1), cells)


def window_at(example: Example, start: NDArray[np.int64], cells: Sequence[int]) -> Example:
    """`start` and `cells` count rows and columns of the coarsest map."""
    window = []
    for part in example:
        scale = part.shape[2] // example[0].shape[2]
        (top, left), (bottom, right) = start * scale, (start + cells) * scale
        window.append(part[..., top:bottom, left:right])
    return window


class FrozenNetwork(nn.Module):
    """`extract` runs part of `network` on one image. On a CPU, `run` takes the node's runtime, at twice the speed."""

    def __init__(self, network: nn.Module, extract: Extractor, worker: Worker) -> None:
        super().__init__()
        self.network = network
        self.extract = extract
        self.worker = worker
        self._compiled: dict[torch.Size, Callable[[object], dict[object, np.ndarray]]] = {}
        self.eval()

    def forward(self, image: Tensor) -> Sequence[Tensor]:
        return tuple(self.extract(image))

    @torch.no_grad()
    def run(self, image: Tensor) -> Sequence[Tensor]:
        if self.worker.device.type != "cpu":
            with self.worker.autocast():
                return self(image)
        if image.shape not in self._compiled:
            self._compiled[image.shape] = self._compile(image)
        return [torch.from_numpy(array) for array in self._compiled[image.shape](image.contiguous().numpy()).values()]

    def _compile(self, image: Tensor) -> Callable[[object], dict[object, np.ndarray]]:
        buffer = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(self, (image,), buffer, opset_version=17, dynamo=False)  # type: ignore[arg-type]
        return CpuRuntime("fp16").compile(sign_by_comparing(onnx.load_from_string(buffer.getvalue())), half=True)
