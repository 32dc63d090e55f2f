"""The stages that teach a small head from a frozen network's cached features. A CPU is enough for them."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from foveanet_ros.datasets.classes import VOID
from foveanet_ros.datasets.reader import Sample
from foveanet_ros.model import context
from foveanet_ros.model.fcn import HEAD_STAGES
from foveanet_ros.model.heads import MARKING, RAISED, UNKNOWN
from foveanet_ros.training.augment import vary
from foveanet_ros.training.crops import GREY, pick
from foveanet_ros.training.features import Example, FeatureCache, FrozenNetwork
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.outlines import log_uniform
from foveanet_ros.training.parsing import parsing_loss
from foveanet_ros.training.pasting import Scene
from foveanet_ros.training.stage import Batch, Figures, TrainingStage, class_iou
from foveanet_ros.training.workers import seeded

VAL_SHARE = 0.03  # Validation examples for each one of training.
UNLABELLED_WEIGHT = 0.1  # Void pixels are seldom obstacles, but some are.
HARDEST = 0.002  # The share of a batch's clear pixels whose loss counts once more, on its own.


class CachedStage(TrainingStage):
    """Makes `plan.examples` scenes, and caches their features and targets. An example's last map is its targets."""

    stride: int  # Of the coarsest features.
    scenes_per_frame: int

    @abstractmethod
    def frozen(self) -> FrozenNetwork:
        """Gives an image's features, the coarsest first."""

    @abstractmethod
    def scene(self, rng: np.random.Generator, sample: Sample) -> Scene: ...

    @abstractmethod
    def targets(self, scene: Scene) -> Tensor: ...

    def prepare(self) -> nn.Module:
        self.ground = self.network.manifest.ground
        frozen = self.frozen()
        labelled = {name: frames for name, frames in self.val.items() if frames.dataset.has_labels}
        self.examples = self._cache("train", self.train, self.plan.examples, frozen)
        self.val_examples = self._cache("val", labelled, self.plan.examples * VAL_SHARE * bool(labelled), frozen)
        return super().prepare()

    def draw(self, rng: np.random.Generator, progress: float) -> Batch:
        return self.examples.draw(rng, self.plan.batch, self.plan.crop, self.stride)

    def each_val_example(self) -> Iterator[list[Tensor]]:
        for index in range(len(self.val_examples)):
            yield [part.to(self.worker.device).float() for part in self.val_examples[index]]

    def cut(
        self, rng: np.random.Generator, sample: Sample, size: Sequence[int], point: Sequence[float] | None = None
    ) -> Scene:
        """A crop of `size` working pixels, zoomed and perhaps mirrored: around `point`, or anywhere in the frame."""
        assert sample.labels is not None
        frame = np.array(sample.labels.shape[::-1])
        scale = self.view.layout(*frame).content_width / frame[0] * log_uniform(rng, *sorted(self.plan.zoom))
        half = np.array(size) / (2 * scale)
        limits = np.sort([half, frame - half], 0)
        centre = rng.uniform(*limits) if point is None else np.clip(point + rng.uniform(-0.7, 0.7, 2) * half, *limits)
        scales = np.array([scale * rng.choice([-1, 1]), scale])
        to_crop = np.column_stack([np.diag(scales), (np.array(size) - 1) / 2 - scales * (centre - 0.5)])
        warp: Callable[..., Any] = partial(cv2.warpAffine, M=to_crop, dsize=tuple(size))
        crop = Sample(
            sample.name,
            warp(sample.image, borderValue=(GREY, GREY, GREY)),
            warp(sample.labels, flags=cv2.INTER_NEAREST, borderValue=VOID),
            markings=None if sample.markings is None else warp(sample.markings, flags=cv2.INTER_NEAREST),
        )
        horizon = np.isin(sample.labels[:, ::8], self.ground).any(1).argmax()
        return Scene(rng, crop, sample, self.ground, scale * horizon + to_crop[1, 2])

    def _cache(self, role: str, splits: Mapping[str, Frames], count: float, frozen: FrozenNetwork) -> FeatureCache:
        def make(number: int) -> Iterator[Example]:
            rng = seeded(self.recipe.seed, number)
            frames = list(splits.values())[pick(rng, np.array([self.plan.data[name] for name in splits]))]
            sample = frames.dataset[int(rng.integers(len(frames)))]
            for _ in range(self.scenes_per_frame):
                scene = self.scene(rng, sample)
                rgb = torch.from_numpy(scene.image).permute(2, 0, 1)[None].to(self.worker.device)
                image = self.view.normalise(vary(rgb, 1) if rng.random() < self.plan.vary else rgb)
                yield *frozen.run(image), self.targets(scene)

        cache = FeatureCache(self.scratch / role, self.worker)
        cache.fill(math.ceil(count / self.scenes_per_frame), self.scenes_per_frame, make)
        return cache


class RoadHeadStage(CachedStage):
    """Learns the cues from crops around the ground."""

    scenes_per_frame = 4
    scene_size = 320, 192

    def scene(self, rng: np.random.Generator, sample: Sample) -> Scene:
        assert sample.labels is not None
        point = None
        if (odds := self._odds_of_cells(sample, by_contrast=rng.random() < 0.6)).any() and rng.random() < 0.92:
            row, column = np.unravel_index(pick(rng, odds.ravel()), odds.shape)
            point = 8.0 * int(column), 8.0 * int(row)
        scene = self.cut(rng, sample, self.scene_size, point)
        if rng.random() < 0.7:
            scene.weather()
            for _ in range(rng.integers(4)):
                scene.add_look_alike()
        for _ in range(rng.integers(6)):
            scene.add_obstacle()
        return scene

    def _odds_of_cells(self, sample: Sample, by_contrast: bool) -> NDArray[np.float64]:
        """Of lying in a crop. False obstacles come from what stands out on the ground: paint, drains and shadows."""
        assert sample.labels is not None
        is_ground = np.isin(sample.labels[::8, ::8], self.ground)
        odds = is_ground / np.sqrt(is_ground.sum(1, keepdims=True) + 1)  # The far, narrow rows get their share.
        if by_contrast:
            colours = cv2.resize(sample.image, is_ground.shape[::-1], interpolation=cv2.INTER_AREA)
            contrast = cv2.absdiff(colours, cv2.medianBlur(colours, 7)).max(2) + 1.0
            odds *= contrast**3 * cv2.erode(is_ground.view(np.uint8), np.ones((3, 3), np.uint8))
        return np.asarray(odds, np.float64)

    def targets(self, scene: Scene) -> Tensor:
        """Each cue's truth, and then each one's weight, at stride 2."""
        is_obstacle = scene.obstacles > 0.5
        is_labelled = is_obstacle | (scene.labels != VOID)
        is_raised = is_obstacle | ~scene.is_ground
        emphasis = np.where(is_obstacle, 1 + 2 * scene.emphasis, 1)
        truth = {RAISED: is_raised, UNKNOWN: is_obstacle, MARKING: (scene.markings == 1) & ~is_raised}
        weight = {
            RAISED: emphasis * is_labelled,
            UNKNOWN: emphasis * np.where(is_labelled, 1, UNLABELLED_WEIGHT),
            MARKING: is_labelled & (is_raised | (scene.markings != VOID)),
        }
        planes = [table[cue] for table in (truth, weight) for cue in sorted(table)]
        return F.avg_pool2d(torch.from_numpy(np.array(planes, np.float32))[None], 2)

    def loss(self, *batch: Tensor) -> Tensor:
        *features, targets = batch
        with self.worker.autocast():
            cues = self.learner(features[::-1])
        cues, (truth, weight) = cues.float().contiguous(), targets.contiguous().chunk(2, 1)
        losses = F.binary_cross_entropy_with_logits(cues, truth, weight, reduction="none")
        # One false obstacle stops the vehicle, however few pixels it has.
        clear = (losses[:, UNKNOWN] * (truth[:, UNKNOWN] == 0)).flatten()
        hardest = clear.topk(math.ceil(HARDEST * len(clear)), sorted=False).values.mean()
        paint = _jaccard(cues[:, MARKING].sigmoid(), truth[:, MARKING], weight[:, MARKING])
        means = losses.mean((0, 2, 3))
        return means[RAISED] + 3 * means[UNKNOWN] + 0.05 * hardest + means[MARKING] + self.plan.jaccard * (1 - paint)

    def validate(self) -> Figures:
        guesses, targets = [], []
        for *features, target in self.each_val_example():
            guesses.append(self.learner(features[::-1]) > 0)
            targets.append(target)
        if not targets:
            return {}
        guess, (truth, weight) = torch.cat(guesses).float(), torch.cat(targets).chunk(2, 1)
        return {
            f"{name} IoU": 100 * _jaccard(guess[:, cue], truth[:, cue].round(), weight[:, cue].sign()).item()
            for name, cue in {"pasted obstacles": UNKNOWN, "markings": MARKING}.items()
        }


class FCNHeadStage(RoadHeadStage):
    stride = 16

    def frozen(self) -> FrozenNetwork:
        trunk = self.network.fcn.trunk
        return FrozenNetwork(trunk, lambda image: trunk(image)[:HEAD_STAGES][::-1], self.worker)


class ENetHeadStage(RoadHeadStage):
    stride = 8

    def frozen(self) -> FrozenNetwork:
        enet = self.network.enet
        return FrozenNetwork(enet, lambda image: enet.parse(image)[1][::-1], self.worker)


class ContextHeadStage(CachedStage):
    """Learns the classes and pasted obstacles from whole frames, since every token sees the whole frame."""

    stride = context.TOKEN
    scenes_per_frame = 1

    def frozen(self) -> FrozenNetwork:
        transformer = self.network.transformer().to(self.worker.device)
        return FrozenNetwork(transformer, partial(context.head_inputs, transformer), self.worker)

    def scene(self, rng: np.random.Generator, sample: Sample) -> Scene:
        layout = self.view.layout(sample.image.shape[1], sample.image.shape[0])
        scene = self.cut(rng, sample, (layout.width, layout.height))
        if rng.random() < 0.25:
            scene.weather()
        if rng.random() < 0.6:
            for _ in range(rng.integers(4)):
                scene.add_look_alike()
            for _ in range(rng.integers(1, 7)):
                scene.add_obstacle()
        return scene

    def targets(self, scene: Scene) -> Tensor:
        """The share of each of the head's pixels that each class covers, and then that obstacles do."""
        count = len(self.recipe.classes)
        labels = torch.from_numpy(np.where(scene.obstacles > 0.5, count, scene.labels)[1::2, 1::2].copy())
        planes = labels == torch.arange(count + 1).view(1, -1, 1, 1)
        return F.avg_pool2d(planes.float(), context.STRIDE // 2)

    def loss(self, *batch: Tensor) -> Tensor:
        *features, truth = batch
        with self.worker.autocast():
            logits = self.learner(*features)
        logits, truth = logits.float().contiguous(), truth.contiguous()
        weight = truth.sum(1).clamp(min=UNLABELLED_WEIGHT) + 4 * truth[:, -1]
        obstacles = F.binary_cross_entropy_with_logits(logits[:, -1], truth[:, -1], weight)
        return parsing_loss(logits[:, :-1], truth[:, :-1], self.plan.jaccard) + 3 * obstacles

    def validate(self) -> Figures:
        count = len(self.recipe.classes)
        confusion = torch.zeros(count, count, device=self.worker.device)
        for *features, truth in self.each_val_example():
            guess = F.one_hot(self.learner(*features)[0, :-1].argmax(0).flatten(), count).float()
            confusion += truth[0, :-1].flatten(1) @ guess
        return {"mIoU of the head alone": 100 * class_iou(confusion).nanmean().item()}


def _jaccard(guess: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    shared = (guess * truth * weight).sum()
    return shared / (((guess + truth) * weight).sum() - shared + 1)
