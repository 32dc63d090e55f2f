"""What the training loop asks of a stage, and what every stage gets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from foveanet_ros.layout import CELL, Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.layers import resize
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.training.augment import vary
from foveanet_ros.training.crops import Crop, Vector, aim, pick, send
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.recipe import Recipe, StageSettings
from foveanet_ros.training.workers import Worker

Batch = tuple[Tensor, ...]
Figures = dict[str, float]


class TrainingStage(ABC):
    """Trains `learner`, by default the plan's part of the network. The rest of the network is frozen.

    `train` and `val` hold the splits of the plan's data sets, under their names in the recipe. The folder
    `scratch` is the stage's to make and fill, and lasts until the stage has finished.
    """

    def __init__(
        self,
        network: FoveaNet,
        recipe: Recipe,
        plan: StageSettings,
        train: Mapping[str, Frames],
        val: Mapping[str, Frames],
        worker: Worker,
        scratch: Path,
    ) -> None:
        self.network, self.recipe, self.plan, self.worker = network, recipe, plan, worker
        self.train, self.val = train, val
        self.scratch = scratch
        self.view = View(network.manifest, worker.device)
        self.learner = self.prepare()

    def prepare(self) -> nn.Module:
        """Does whatever comes before the first step, and returns the module that learns."""
        return self.network.get_submodule(self.plan.part)

    @abstractmethod
    def draw(self, rng: np.random.Generator, progress: float) -> Batch:
        """A batch on the device. `progress` runs from 0 to 1 over the stage."""

    @abstractmethod
    def loss(self, *batch: Tensor) -> Tensor:
        """May be compiled. Wrap networks in `worker.autocast()` for mixed precision."""

    @abstractmethod
    def validate(self) -> Figures:
        """Called without gradients and in evaluation mode."""

    def rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        """The parameters to train, each with its peak learning rate."""
        for name, parameter in self.learner.named_parameters():
            yield parameter, ("trunk" in name and self.plan.backbone_rate) or self.plan.rate

    def save(self, folder: Path) -> None:
        self.network.save_part(self.plan.part, folder)

    def choose_crop(
        self, rng: np.random.Generator, *, magnify: float = 1, windows: Mapping[Frames, Vector] | None = None
    ) -> Crop:
        """A random crop from a random training set: zoomed, stretched a little, and perhaps mirrored."""
        frames = list(self.train.values())[pick(rng, np.array([self.plan.data[name] for name in self.train]))]
        index, point, featured = aim(frames, rng, rng.random() < self.plan.rare, windows[frames] if windows else None)
        size = frames.summaries[index].size
        scale = self.view.layout(*size).content_width / size[0]
        zoom = scale * magnify * math.exp(rng.uniform(*sorted(np.log(self.plan.zoom))))
        half = np.array(self.plan.crop) / (2 * zoom) * (rng.uniform(0.88, 1.14), 1)
        centre = np.clip(point + rng.uniform(-0.6, 0.6, 2) * half, *np.sort([half, size - half], 0))
        return Crop(frames, index, centre, half * (1 if rng.random() < 0.5 else -1, 1), featured=featured)

    def images(self, crops: Tensor) -> Tensor:
        """From what `cut` gives to what the networks take."""
        rgb = crops[:, :3] / 255
        return self.view.normalise(vary(rgb, self.plan.vary) if self.plan.vary else rgb)


class View:
    """Shows frames to the networks as the node does."""

    def __init__(self, manifest: Manifest, device: torch.device) -> None:
        self.manifest = manifest
        self.mean, self.deviation = send([manifest.mean, manifest.deviation], device).view(2, 3, 1, 1)

    def layout(self, width: int, height: int) -> Layout:
        return Layout.fit(width, height, self.manifest.working_sizes)

    def normalise(self, rgb: Tensor) -> Tensor:
        return ((rgb - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)

    def whole(self, planes: Tensor, magnify: float = 1) -> Tensor:
        """A batch of whole frames, as bytes, at the working scale."""
        layout = self.layout(planes.shape[3], planes.shape[2])
        size = [max(4, round(side * magnify / CELL)) * CELL for side in (layout.content_height, layout.content_width)]
        return self.normalise(resize(planes[:, :3] / 255, size))


def each_frame(frames: Frames) -> Iterator[Tensor]:
    """Each frame's planes, as a batch of one."""
    for index in range(len(frames)):
        yield frames.planes([index])[0][None]


def class_iou(confusion: Tensor) -> Tensor:
    """NaN for a class that is neither labelled nor predicted."""
    return confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
