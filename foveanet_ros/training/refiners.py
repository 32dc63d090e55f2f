"""The refiners' stage: their settings are learned through mean-field inference, over the frozen networks."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.layers import resize
from foveanet_ros.model.modes import modes
from foveanet_ros.runtime.processor import processor
from foveanet_ros.training.augment import vary
from foveanet_ros.training.crops import Crop, cut, pick
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.stage import Batch, Figures, TrainingStage, class_iou

TEMPERATURE = 0.2  # Of the softmax that stands in for the argmax.
SURVEYED = 12  # Frames of each split from which the classes' IoU is estimated.
VALIDATED = 30  # Frames of each val split.
SLOWER = {"embed": 0.03, "merge": 0.1}  # These are plain weights. All else is a logarithm, and has farther to go.
_RAW, _PLAIN, _REFINED = {"raw": "scores"}, {"plain CRF": "plain_scores"}, {"refined": "refined_scores"}


class RefinersStage(TrainingStage):
    """The refiners learn from the train splits. The plain CRFs, their `baseline`, are tuned on val."""

    def prepare(self) -> nn.Module:
        self.network.eval()
        self.modes = [mode for mode in modes(self.network.manifest) if mode != "robust"]  # It has no CRF of its own.
        # The frozen networks are most of a step's time, and in the node they run in half precision too.
        has_bf16 = self.worker.mixed_precision if self.worker.device.type == "cuda" else processor()[1]
        self.half = torch.bfloat16 if has_bf16 and self.recipe.mixed_precision else None
        self.classes = torch.arange(1, len(self.recipe.classes) + 1, device=self.worker.device)
        splits, self.methods = (self.val, _PLAIN) if self.plan.baseline else (self.train, _REFINED)
        labelled = {name: frames for name, frames in splits.items() if frames.dataset.has_labels}
        self.splits, self.shares = list(labelled.values()), np.array([self.plan.data[name] for name in labelled])
        with torch.no_grad():
            surveys = [self._survey(frames, SURVEYED, _RAW) for frames in self.splits]
        self.iou = {
            mode: class_iou(torch.stack([one[mode, "raw"] for one in surveys]).sum(0)).nan_to_num(0.5)
            for mode in self.modes
        }
        return self.network.refiners

    def rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        for name, parameter in self.learner.named_parameters():
            if name.startswith("plain") == self.plan.baseline:
                yield parameter, self.plan.rate * next((share for key, share in SLOWER.items() if key in name), 1)

    def draw(self, rng: np.random.Generator, progress: float) -> Batch:
        """For each frame: its pixels, its labels, and each class's usual share of a frame in its set."""
        batch = []
        for _ in range(self.plan.batch):
            frames = self.splits[pick(rng, self.shares)]
            index = int(rng.integers(len(frames)))
            size = np.array(frames.summaries[index].size)
            half = size / 2 / max(1, rng.uniform(*self.plan.zoom))
            crop = Crop(frames, index, rng.uniform(half, size - half), half * (rng.choice([-1, 1]), 1))
            planes = cut([crop], size.tolist())
            shares = torch.from_numpy(frames.counts.sum(0) / frames.counts.sum()).to(planes)
            batch += [(255 * vary(planes[:, :3] / 255, self.plan.vary)).round().byte(), planes[:, 3:4], shares]
        return tuple(batch)

    def loss(self, *batch: Tensor) -> Tensor:
        """To first order, the mIoU that a whole data set loses if these frames stand for it."""
        total = torch.zeros((), device=self.worker.device)
        for pixels, labels, shares in zip(batch[::3], batch[1::3], batch[2::3], strict=True):
            for (mode, _), (scores, truth) in self._run(pixels, labels, self.methods):
                guess = (scores / TEMPERATURE).softmax(1) * truth.amax(1, keepdim=True)
                found, invented = ((guess * part).mean((0, 2, 3)) for part in (truth, 1 - truth))
                missed, iou = truth.mean((0, 2, 3)) - found, self.iou[mode]
                total = total + ((missed + iou * invented) * iou / (shares + 1e-3)).mean()
        return total / (len(self.modes) * self.plan.batch)

    def validate(self) -> Figures:
        return {
            f"{name} {mode} {method} mIoU": 100 * class_iou(confusion).nanmean().item()
            for name, frames in self.val.items()
            if frames.dataset.has_labels
            for (mode, method), confusion in self._survey(frames, VALIDATED, _RAW | self.methods).items()
        }

    def _survey(self, frames: Frames, count: int, methods: Mapping[str, str]) -> dict[tuple[str, str], Tensor]:
        """A confusion matrix for each mode and method, over frames spread across the split."""
        confusions: dict[tuple[str, str], Tensor] = {}
        for index in np.unique(np.linspace(0, len(frames) - 1, count).astype(int)).tolist():
            planes = frames.planes([index])[0][None]
            for key, (scores, truth) in self._run(planes[:, :3], planes[:, 3:4], methods):
                guess = F.one_hot(scores[0].max(0).indices.flatten(), len(self.classes)).float()
                confusions[key] = confusions.get(key, 0) + truth[0].flatten(1) @ guess
        return confusions

    def _run(
        self, pixels: Tensor, labels: Tensor, methods: Mapping[str, str]
    ) -> Iterator[tuple[tuple[str, str], tuple[Tensor, Tensor]]]:
        """The node's own pipeline on one frame: each method's scores at stride 2, and the truth."""
        layout = self.view.layout(pixels.shape[3], pixels.shape[2])
        height, width = layout.content_height // 2, layout.content_width // 2
        truth = (
            F.interpolate(labels.float(), (height, width), mode="nearest-exact") == self.classes[:, None, None]
        ).float()
        for mode in self.modes:
            pipeline = EagerPipeline(self.network, layout, mode, half=self.half).to(self.worker.device)
            tensors = pipeline.tensors(pixels.permute(0, 2, 3, 1), list(methods.values()))
            for method, name in methods.items():
                scores = resize(tensors[name], (layout.height // 2, layout.width // 2))[..., :height, :width]
                yield (mode, method), (scores, truth)
