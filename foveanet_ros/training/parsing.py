"""The stages that learn a class for each pixel: ENet and the two branches."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.layers import resize
from foveanet_ros.training.augment import mix
from foveanet_ros.training.crops import Crop, cut, send
from foveanet_ros.training.perspective import pen_windows
from foveanet_ros.training.stage import Batch, Figures, TrainingStage, class_iou, each_frame

UNMIXED_FROM = 0.9  # The last steps see only whole scenes, as the node will.


class ParsingStage(TrainingStage):
    @abstractmethod
    def parse(self, images: Tensor) -> Tensor:
        """Logits at any stride."""

    def parse_batch(self, images: Tensor) -> Tensor:
        return self.parse(images)

    def choose_crops(self, rng: np.random.Generator) -> list[Crop]:
        return [self.choose_crop(rng) for _ in range(self.plan.batch)]

    def draw(self, rng: np.random.Generator, progress: float) -> Batch:
        crops = [replace(crop, roll=rng.normal(0, 0.025)) for crop in self.choose_crops(rng)]
        featured = send([crop.featured + 1 for crop in crops], self.worker.device)
        share = send(self.plan.mix * (progress < UNMIXED_FROM), self.worker.device)
        return cut(crops, self.plan.crop), featured, share

    def loss(self, *batch: Tensor) -> Tensor:
        crops = mix(*batch) if self.plan.mix else batch[0]
        images = self.images(crops)
        with self.worker.autocast():
            logits = self.parse_batch(images)
        truth = soft_labels(crops[:, 3:], logits.shape[1])
        return parsing_loss(enlarge(logits.float(), *crops.shape[2:]), truth, self.plan.jaccard)

    def validate(self) -> Figures:
        figures, count = {}, len(self.recipe.classes)
        for name, frames in self.val.items():
            if not frames.dataset.has_labels:
                continue
            confusion = torch.zeros(count + 1, count, dtype=torch.long, device=self.worker.device)
            for planes in each_frame(frames):
                with self.worker.autocast():
                    logits = self.parse(self.view.whole(planes))
                pairs = planes[:, 3].long() * count + resize(logits.float(), planes.shape[2:]).max(1).indices
                confusion += pairs.flatten().bincount(minlength=confusion.numel()).view_as(confusion)
            iou = 100 * class_iou(confusion[1:].double().cpu())
            figures[f"{name} mIoU"] = iou.nanmean().item()
            for entry, value in zip(self.recipe.classes, iou.tolist(), strict=True):
                figures[f"{name} IoU/{entry.name}"] = value
        return figures


class ENetStage(ParsingStage):
    def parse(self, images: Tensor) -> Tensor:
        return self.network.enet(images)[0]


class FCNStage(ParsingStage):
    """The end of each batch goes to the fovea branch: crops around the window that PEN picks, zoomed twice."""

    def prepare(self) -> nn.Module:
        self.windows = {frames: pen_windows(self, frames) for frames in self.train.values()}
        self.coarse_count = min(max(1, round(self.plan.batch * (1 - self.plan.fovea))), self.plan.batch - 1)
        return self.network.fcn

    def choose_crops(self, rng: np.random.Generator) -> list[Crop]:
        coarse = [self.choose_crop(rng) for _ in range(self.coarse_count)]
        fovea = [self.choose_crop(rng, magnify=2, windows=self.windows) for _ in range(len(coarse), self.plan.batch)]
        return coarse + fovea

    def parse_batch(self, images: Tensor) -> Tensor:
        fcn, n = self.network.fcn, self.coarse_count
        if fcn.fovea_trunk is not fcn.trunk:
            return torch.cat([fcn.coarse(fcn.trunk(images[:n])), fcn.parse_fovea(images[n:])])
        features = fcn.trunk(images)  # In one pass, since one set of batch statistics must serve both branches.
        return torch.cat([fcn.coarse([f[:n] for f in features]), fcn.fovea([f[n:] for f in features])])

    def parse(self, images: Tensor) -> Tensor:
        """With a centred fovea, because PEN has not yet caught up with the trunk."""
        logits = self.network.fcn.parse_frame(images)[0].float()
        height, width = images.shape[2:]
        logits = resize(logits, (height, width))
        middle = ..., slice(height // 4, height * 3 // 4), slice(width // 4, width * 3 // 4)
        zoomed = self.network.fcn.parse_fovea(resize(images[middle], (height, width)))
        logits[middle] = (logits[middle] + resize(zoomed.float(), (height // 2, width // 2))) / 2
        return logits


def soft_labels(planes: Tensor, count: int) -> Tensor:
    """Each class's probability, from the three label planes. All are zero where the label is void."""
    ids = torch.arange(1, count + 1, device=planes.device).view(-1, 1, 1)
    first, second, share = planes.split(1, 1)
    share = share / 255 * (first > 0) * (second > 0)
    return (first == ids) * (1 - share) + (second == ids) * share


def parsing_loss(logits: Tensor, truth: Tensor, jaccard: float) -> Tensor:
    """Cross-entropy, plus a Jaccard loss whose optimum is `truth` even where that is soft (Wang et al., 2023)."""
    log_p, area = logits.log_softmax(1), truth.sum((0, 2, 3))
    p = log_p.exp() * truth.sum(1, keepdim=True)
    apart, together = (p - truth).abs().sum((0, 2, 3)), p.sum((0, 2, 3)) + area
    distance = 2 * apart / (together + apart + 2) * area.clamp(max=1)
    return -(log_p * truth).sum() / area.sum().clamp(min=1) + jaccard * distance.mean()


def enlarge(x: Tensor, height: int, width: int) -> Tensor:
    """Bilinear, as two matrix products, whose gradient needs no scattered additions."""
    if x.shape[2:] == (height, width):
        return x

    def weights(old: int, new: int) -> Tensor:
        sources = ((torch.arange(new, device=x.device) + 0.5) * (old / new) - 0.5).clamp(0, old - 1)
        return F.relu(1 - (sources - torch.arange(old, device=x.device)[:, None]).abs())

    return weights(x.shape[2], height).T.expand(*x.shape[:2], -1, -1) @ (x @ weights(x.shape[3], width))
