"""Runs the parent model once over the user's frames, and caches what an adapter reads and what it should answer."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from foveanet_ros import geometry
from foveanet_ros.datasets.classes import VOID
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.fovea_tracker import FoveaTracker
from foveanet_ros.frame import Pixels
from foveanet_ros.layout import Layout
from foveanet_ros.model.adapter import STRIDE
from foveanet_ros.model.layers import finite, resize
from foveanet_ros.runtime.plan import Program
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.training.features import Example, FeatureCache, FrozenNetwork
from foveanet_ros.training.workers import Worker

CPU = Worker(torch.device("cpu"))
MAX_ZOOM = 1.5
_REQUEST = (frozenset({"scores", "features", "image"}),)


class Maps(NamedTuple):
    """One view's, or a batch's. They are cached in the reverse order, which puts the coarsest first."""

    truth: Tensor
    labels: Tensor
    image: Tensor
    scores: Tensor
    visible: Tensor
    features: Tensor
    tokens: Tensor | None = None

    @classmethod
    def of(cls, example: Example) -> "Maps":
        return cls(*(part.float() for part in reversed(example)))


class ParentRunner:
    """One mode of the parent. `allowed` is `Meanings.allowed`."""

    def __init__(
        self, parent: Segmenter, mode: str, transformer: FrozenNetwork | None, allowed: NDArray[np.bool_]
    ) -> None:
        self._parent = parent
        self._mode = mode
        self._transformer = transformer
        self._barriers = torch.from_numpy(allowed).float().log()
        self._layout: Layout | None = None
        self._program: Program | None = None

    def cache(self, data: DataSet, count: int, folder: Path) -> list[Example]:
        """`count` views. Each frame comes as it is, and any further view of it is zoomed and perhaps mirrored."""

        def make(number: int) -> Iterator[Example]:
            index, remainder = divmod(number * len(data), count)
            repeat = remainder // len(data)
            sample = data[index]
            assert sample.labels is not None
            image, labels = sample.image, sample.labels
            if repeat:
                image, labels = _zoomed(np.random.default_rng(number), image, labels)
            if repeat % 2:
                image, labels = image[:, ::-1], labels[:, ::-1]
            yield self._example(image, labels)

        cache = FeatureCache(folder, CPU)
        cache.fill(count, 1, make)
        return [cache[index] for index in range(count)]

    def close(self) -> None:
        if self._program:
            self._program.close()

    def _example(self, frame: Pixels, labels: Pixels) -> Example:
        layout = self._parent.layout(frame.shape[1], frame.shape[0])
        constants = geometry.ego_tensors(None, layout)
        if self._program is None or layout != self._layout:
            program = self._parent.runtime.program(self._parent.plan(layout, self._mode), constants)
            program.load(_REQUEST)
            self.close()  # Only now, so that the networks stay compiled.
            self._layout, self._program = layout, program
        self._program.inputs["frame"][0] = frame
        for name, anchor in FoveaTracker().anchors().items():
            self._program.inputs[name][:] = anchor
        tensors = {name: torch.from_numpy(array) for name, array in next(self._program.run(_REQUEST)).items()}

        scores = finite(resize(tensors["scores"], (layout.height // STRIDE, layout.width // STRIDE)))
        fitted = _fitted(labels, layout)
        maps = Maps(
            truth=self._truth(scores, fitted),
            labels=fitted,
            image=tensors["image"],
            scores=scores,
            visible=torch.from_numpy(constants["visible"]),
            features=finite(tensors["features"]),
            tokens=self._transformer.run(tensors["image"])[0] if self._transformer else None,
        )
        return [part for part in reversed(maps) if part is not None]

    def _truth(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The parent's own belief, among the classes that a pixel's label allows.

        So a label of one class is that class, a merged one keeps the parent's split, and no label changes nothing.
        """
        logits = F.pad(scores[0].permute(1, 2, 0), (0, self._barriers.shape[1] - scores.shape[1]))
        # Each of the scores' pixels covers several of the labels'.
        covered = F.pixel_unshuffle(labels, STRIDE)[0].long()
        belief = torch.stack([(logits + self._barriers[plane]).softmax(2) for plane in covered]).mean(0)
        return belief.permute(2, 0, 1)[None]


def _fitted(labels: Pixels, layout: Layout) -> Tensor:
    fitted = np.full((layout.height, layout.width), VOID, np.uint8)
    rows, columns = layout.content_height, layout.content_width
    fitted[:rows, :columns] = cv2.resize(labels, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
    return torch.from_numpy(fitted)[None, None]


def _zoomed(rng: np.random.Generator, image: Pixels, labels: Pixels) -> tuple[Pixels, Pixels]:
    """A random part of the frame, at the frame's size and with another exposure."""
    size = np.array(labels.shape)
    part = np.ceil(size / rng.uniform(1, MAX_ZOOM)).astype(int)
    top, left = rng.integers(size - part + 1)
    window = np.s_[top : top + part[0], left : left + part[1]]
    exposed = cv2.convertScaleAbs(cv2.resize(image[window], labels.shape[::-1]), alpha=rng.uniform(0.75, 1.3))
    enlarged = cv2.resize(labels[window], labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(exposed, np.uint8), np.asarray(enlarged, np.uint8)
