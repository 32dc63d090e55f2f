"""The refiners' stage: their settings are learned through mean-field inference, over the frozen networks."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.graphs import graphs
from foveanet_ros.model.modes import modes
from foveanet_ros.model.pixels import STRIDE
from foveanet_ros.model.source import run_steps
from foveanet_ros.pipeline import Step
from foveanet_ros.training.augment import vary
from foveanet_ros.training.crops import Crop, cut, pick
from foveanet_ros.training.features import Example, FeatureCache
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.stage import Batch, Figures, TrainingStage, class_iou
from foveanet_ros.training.workers import seeded

TEMPERATURE = 0.2  # Of the softmax that stands in for the argmax.
SURVEYED = 12  # Frames of each split from which the classes' IoU is estimated.
VALIDATED = 30  # Frames of each val split.
SLOWER = {"embed": 0.03, "merge": 0.1}  # These are plain weights. All else is a logarithm, and has farther to go.
_RAW, _PLAIN, _REFINED = {"raw": "scores"}, {"plain CRF": "plain_scores"}, {"refined": "refined_scores"}


class RefinersStage(TrainingStage):
    """The refiners learn from the train splits. The plain CRFs, their `baseline`, are tuned on val."""

    def prepare(self) -> nn.Module:
        self.network.eval()
        self.half = torch.bfloat16 if self.worker.mixed_precision else None
        self.classes = torch.arange(1, len(self.recipe.classes) + 1, device=self.worker.device)
        splits, self.methods = (self.val, _PLAIN) if self.plan.baseline else (self.train, _REFINED)
        (refined,) = self.methods.values()
        # Each mode's refiner. The robust mode has none of its own.
        self.steps: dict[str, Step] = {
            mode: next(step for step in pipeline.steps if refined in step.outputs)
            for mode, pipeline in modes(self.network.manifest).items()
            if mode != "robust"
        }
        labelled = {name: frames for name, frames in splits.items() if frames.dataset.has_labels}
        self.splits, self.shares = list(labelled.values()), np.array([self.plan.data[name] for name in labelled])
        with torch.no_grad():
            surveys = [self._survey(frames, SURVEYED, _RAW) for frames in self.splits]
        self.iou = {
            mode: class_iou(torch.stack([one[mode, "raw"] for one in surveys]).sum(0)).nan_to_num(0.5)
            for mode in self.steps
        }
        self._graphs = graphs(self.network, self.view.layout(1, 1))  # A refiner needs no layout.
        self.examples = FeatureCache(self.scratch, self.worker)
        drawn = (self.plan.steps or self.plan.examples) * self.plan.batch * self.worker.count
        self.examples.fill(min(self.plan.examples, drawn), 1, self._example)
        return self.network.refiners

    def rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        for name, parameter in self.learner.named_parameters():
            if name.startswith("plain") == self.plan.baseline:
                yield parameter, self.plan.rate * next((share for key, share in SLOWER.items() if key in name), 1)

    def draw(self, rng: np.random.Generator, progress: float) -> Batch:
        examples = [self.examples[index] for index in rng.integers(len(self.examples), size=self.plan.batch)]
        return tuple(part.to(self.worker.device).float() for example in examples for part in example)

    def loss(self, *batch: Tensor) -> Tensor:
        """To first order, the mIoU that a whole data set loses if these frames stand for it."""
        total, parts = torch.zeros((), device=self.worker.device), iter(batch)
        for _ in range(self.plan.batch):
            truth, shares = (next(parts) == self.classes[:, None, None]).float(), next(parts)
            for mode, step in self.steps.items():
                given = {name: next(parts) for name in step.inputs}
                refined = run_steps([step], self._graphs, given)[step.outputs[0]]
                scores = refined[..., : truth.shape[2], : truth.shape[3]]
                guess = (scores / TEMPERATURE).softmax(1) * truth.amax(1, keepdim=True)
                found = (guess * truth).mean((0, 2, 3))
                missed, invented, iou = truth.mean((0, 2, 3)) - found, guess.mean((0, 2, 3)) - found, self.iou[mode]
                total = total + ((missed + iou * invented) * iou / (shares + 1e-3)).mean()
        return total / (len(self.steps) * self.plan.batch)

    def validate(self) -> Figures:
        return {
            f"{name} {mode} {method} mIoU": 100 * class_iou(confusion).nanmean().item()
            for name, frames in self.val.items()
            if frames.dataset.has_labels
            for (mode, method), confusion in self._survey(frames, VALIDATED, _RAW | self.methods).items()
        }

    @torch.no_grad()
    def _example(self, number: int) -> Iterator[Example]:
        """A varied frame's labels, each class's usual share of a frame in its set, and what each refiner reads."""
        rng = seeded(self.recipe.seed, number)
        frames = self.splits[pick(rng, self.shares)]
        index = int(rng.integers(len(frames)))
        size = np.array(frames.summaries[index].size)
        half = size / 2 / max(1, rng.uniform(*self.plan.zoom))
        planes = cut(
            [Crop(frames, index, rng.uniform(half, size - half), half * (rng.choice([-1, 1]), 1))], size.tolist()
        )
        pixels = (255 * vary(planes[:, :3] / 255, self.plan.vary)).round().byte()
        example = [self._fitted(planes[:, 3:4]), torch.from_numpy(frames.counts.sum(0) / frames.counts.sum())]
        for mode, step in self.steps.items():
            tensors = self._tensors(pixels, mode, step.inputs)
            example += [tensors[name] for name in step.inputs]
        yield example

    def _survey(self, frames: Frames, count: int, methods: Mapping[str, str]) -> dict[tuple[str, str], Tensor]:
        """A confusion matrix for each mode and method, over frames spread across the split."""
        confusions: dict[tuple[str, str], Tensor] = {}
        for index in np.unique(np.linspace(0, len(frames) - 1, count).astype(int)).tolist():
            planes = frames.planes([index])[0][None]
            truth = (self._fitted(planes[:, 3:4])[0] == self.classes[:, None, None]).float()
            for mode in self.steps:
                tensors = self._tensors(planes[:, :3], mode, list(methods.values()))
                for method, name in methods.items():
                    best = tensors[name][0, :, : truth.shape[1], : truth.shape[2]].max(0).indices
                    guess = F.one_hot(best.flatten(), len(self.classes)).float()
                    confusions[mode, method] = confusions.get((mode, method), 0) + truth.flatten(1) @ guess
        return confusions

    def _tensors(self, pixels: Tensor, mode: str, wanted: Sequence[str]) -> dict[str, Tensor]:
        """From the node's own pipeline."""
        layout = self.view.layout(pixels.shape[3], pixels.shape[2])
        pipeline = EagerPipeline(self.network, layout, mode, half=self.half).to(self.worker.device)
        return pipeline.tensors(pixels.permute(0, 2, 3, 1), wanted)

    def _fitted(self, labels: Tensor) -> Tensor:
        """At the size of the scores, less their padding."""
        layout = self.view.layout(labels.shape[3], labels.shape[2])
        size = layout.content_height // STRIDE, layout.content_width // STRIDE
        return F.interpolate(labels.float(), size, mode="nearest-exact")
