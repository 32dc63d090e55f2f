"""A data set that has been checked from end to end, and is ready to draw from."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from foveanet_ros.datasets.classes import VOID, DataError, some
from foveanet_ros.datasets.objects import Objects, find_objects
from foveanet_ros.datasets.reader import DataSet, Sample
from foveanet_ros.frame import Pixels
from foveanet_ros.training.workers import Worker

SKETCH_STRIDE = 6
THREADS = min(8, os.cpu_count() or 1)


@dataclass(frozen=True)
class Summary:
    size: tuple[int, int]  # Width, height.
    sketch: Pixels  # The labels of one pixel in SKETCH_STRIDE.
    objects: Objects
    pixels: NDArray[np.intp]  # How many have each label, up to VOID.


class Frames:
    """Reads every frame once, so that a faulty one is named now and not hours into training.

    Up to `budget` bytes of them stay on the device. The others are read again whenever they are drawn.
    """

    def __init__(self, dataset: DataSet, worker: Worker, budget: float = 0) -> None:
        self.dataset, self.device = dataset, worker.device
        self.summaries: list[Summary] = []
        self.cached_bytes = 0
        self._cache: dict[int, Tensor] = {}
        self._pool = ThreadPoolExecutor(THREADS)
        faults = []
        checked = self._pool.map(self._check, range(len(dataset)))
        hide = None if worker.leads else True
        for index, found in enumerate(tqdm(checked, dataset.name, len(dataset), leave=False, disable=hide)):
            if isinstance(found, DataError):
                faults.append(f"\n  {found}")
                continue
            summary, planes = found
            self.summaries.append(summary)
            if self.cached_bytes + planes.nbytes <= budget:
                self._cache[index] = planes.to(self.device)
                self.cached_bytes += planes.nbytes
        if faults:
            raise DataError(f"{dataset.name} cannot be used:{some(faults, 10, separator='')}")
        counts = [np.bincount(summary.sketch.ravel(), minlength=VOID + 1) for summary in self.summaries]
        self.counts = np.stack(counts)[:, : len(dataset.classes)]  # Of each class's pixels in each sketch.
        self.pixels = np.sum([summary.pixels for summary in self.summaries], 0)

    def __len__(self) -> int:
        return len(self.summaries)

    def planes(self, indices: list[int]) -> list[Tensor]:
        """See `stack_planes`."""
        missing = sorted(set(indices) - self._cache.keys())
        read = dict(zip(missing, self._pool.map(lambda n: stack_planes(self.dataset[n]), missing), strict=True))
        return [read[index].to(self.device) if index in read else self._cache[index] for index in indices]

    def _check(self, index: int) -> tuple[Summary, Tensor] | DataError:
        try:
            sample = self.dataset[index]
        except DataError as error:
            return error
        height, width = sample.image.shape[:2]
        labels = np.full((1, 1), VOID, np.uint8) if sample.labels is None else sample.labels
        sketch = labels[::SKETCH_STRIDE, ::SKETCH_STRIDE].copy()
        pixels = np.bincount(labels.ravel(), minlength=VOID + 1)
        summary = Summary((width, height), sketch, find_objects(sample, self.dataset.classes), pixels)
        return summary, stack_planes(sample)


def stack_planes(sample: Sample) -> Tensor:
    """Red, green and blue; then the label plus 1; then a teacher's second choice plus 1, and its share.

    Void wraps round to 0, which is also what a crop finds beyond the frame.
    """
    planes = list(sample.image.transpose(2, 0, 1))
    if sample.labels is not None:
        planes.append(sample.labels + np.uint8(1))
        if sample.doubts is not None:
            planes += [sample.doubts[..., 0] + np.uint8(1), sample.doubts[..., 1]]
    return torch.from_numpy(np.array(planes))
