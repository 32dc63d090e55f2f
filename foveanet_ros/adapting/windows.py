"""Draws batches from cached examples, so that a small class is seen as often as a large one."""

from collections.abc import Sequence

import numpy as np
import torch

from foveanet_ros.adapting.examples import Maps
from foveanet_ros.datasets.classes import VOID
from foveanet_ros.training.features import Example, window_at

BATCH = 10
SIDE = 120  # Working pixels.
AIMED = 0.7  # The share of windows that lie around a pixel of a label. The rest lie anywhere.
SPOT_STRIDE = 4
SPOTS = 64  # Kept of each label in each example.


class Windows:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        self._stride = Maps(*reversed(examples[0])).image.shape[2] // examples[0][0].shape[2]
        self._cells = np.min([[SIDE // self._stride] * 2, *(example[0].shape[2:] for example in examples)], 0)
        rng = np.random.default_rng(0)
        spots: dict[int, list[list[int]]] = {}
        for index, example in enumerate(examples):
            labels = Maps(*reversed(example)).labels[0, 0, ::SPOT_STRIDE, ::SPOT_STRIDE].byte().numpy()
            for label in np.unique(labels[labels != VOID]).tolist():
                places = np.argwhere(labels == label)
                chosen = rng.choice(places, min(SPOTS, len(places)), replace=False) * SPOT_STRIDE
                spots.setdefault(label, []).extend([index, *place] for place in chosen.tolist())
        self._spots = [np.array(rows) for rows in spots.values()]  # Rows of example, row and column, for each label.

    def draw(self, rng: np.random.Generator) -> Maps:
        windows = [self._window(rng) for _ in range(BATCH)]
        parts = [torch.cat(alike).contiguous(memory_format=torch.channels_last) for alike in zip(*windows, strict=True)]
        return Maps.of(parts)

    def _window(self, rng: np.random.Generator) -> Example:
        if self._spots and rng.random() < AIMED:
            index, *place = rng.choice(self._spots[rng.integers(len(self._spots))]).tolist()
            start = np.array(place) // self._stride - rng.integers(self._cells)
        else:
            index = int(rng.integers(len(self._examples)))
            start = rng.integers(self._examples[index][0].shape[2:]) - self._cells // 2
        example = self._examples[index]
        return window_at(example, start.clip(0, np.array(example[0].shape[2:]) - self._cells), self._cells)
