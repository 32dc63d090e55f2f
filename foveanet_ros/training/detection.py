"""The detector's stage: each road user is a peak at its centre, whose cells also learn where its sides are."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.datasets.reader import Boxes
from foveanet_ros.model.detector import STRIDE, best_boxes
from foveanet_ros.model.layers import centres, points
from foveanet_ros.training.crops import Crop, cut, send
from foveanet_ros.training.stage import Batch, Figures, TrainingStage, each_frame

MAX_OBJECTS = 48  # In one crop; the largest stay.
MIN_VISIBLE = 0.15  # Of a box that the crop cuts.
SPREAD = 0.1  # A peak's deviation, as a share of its box's side.
BOX_WEIGHT = 4.0


class DetectorStage(TrainingStage):
    def draw(self, rng: np.random.Generator, progress: float) -> Batch:
        crops = [self.choose_crop(rng) for _ in range(self.plan.batch)]
        return cut(crops, self.plan.crop), send([self._boxes(crop) for crop in crops], self.worker.device)

    def loss(self, *batch: Tensor) -> Tensor:
        crops, boxes = batch
        return detection_loss(*self._detect(self.images(crops)), boxes)

    def validate(self) -> Figures:
        """Average precision at an overlap of one half, over all road users together."""
        figures, road_users = {}, np.array(self.network.manifest.road_users)
        for name, frames in self.val.items():
            if not (total := sum(len(summary.objects.boxes) for summary in frames.summaries)):
                continue
            verdicts = []
            for summary, planes in zip(frames.summaries, each_frame(frames), strict=True):
                logits, distances = self._detect(self.view.whole(planes))
                found = best_boxes(logits, distances)[0].cpu().numpy()
                found[:, :4] *= np.tile(np.divide(summary.size, logits.shape[:1:-1]), 2)
                found[:, 5] = road_users[found[:, 5].astype(int)]
                verdicts += _match(found[found[:, 4] > 0], summary.objects.boxes)
            hits = np.array([hit for _, hit in sorted(verdicts, key=lambda verdict: -verdict[0])], float)
            precision = np.maximum.accumulate((hits.cumsum() / np.arange(1, len(hits) + 1))[::-1])[::-1]
            figures[f"{name} AP50"] = 100 * float(precision @ hits) / total
        return figures

    def _detect(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with self.worker.autocast():
            logits, distances = self.network.detector(self.network.fcn.parse_frame(images)[1])
        return logits.float(), distances.float()

    def _boxes(self, crop: Crop) -> Boxes:
        """Rows of kind, left, top, right, bottom in the crop's cells, filled up with kind -1."""
        boxes, cells = crop.frames.summaries[crop.index].objects.boxes, np.divide(self.plan.crop, STRIDE)
        whole = np.sort(((boxes[:, 1:].reshape(-1, 2, 2) - crop.centre) / crop.half + 1) / 2 * cells, 1)
        seen = whole.clip(0, cells)
        area, whole_area = (np.diff(corners, axis=1).prod((1, 2)) for corners in (seen, whole))
        kept = [row for row in np.argsort(-area) if area[row] > MIN_VISIBLE * whole_area[row]][:MAX_OBJECTS]
        rows = np.tile(np.array([-1, 0, 0, 1, 1], np.float32), (MAX_OBJECTS, 1))
        rows[: len(kept), 0] = np.searchsorted(self.network.manifest.road_users, boxes[kept, 0])
        rows[: len(kept), 1:] = seen[kept].reshape(-1, 4)
        return rows


def detection_loss(logits: Tensor, distances: Tensor, boxes: Tensor) -> Tensor:
    """CenterNet's focal loss on the peaks, and generalised IoU on the cells around them."""
    cells = points(centres(logits.shape[2], logits), centres(logits.shape[3], logits)).flatten(0, 1)
    kind, low, high = boxes[..., :1], boxes[:, :, None, 1:3], boxes[:, :, None, 3:]
    offsets = (cells - ((low + high) / 2).floor() - 0.5) / (SPREAD * (high - low)).clamp(min=0.4)
    peaks = (-offsets.square().sum(3) / 2).exp() * (kind >= 0)  # Crops by objects by cells.
    count = (kind >= 0).sum().clamp(min=1)

    target = torch.stack([(peaks * (kind == k)).amax(1) for k in range(logits.shape[1])], 1).view(logits.shape)
    p = logits.sigmoid()
    missed, invented = (1 - p) ** 2 * F.softplus(-logits), (1 - target) ** 4 * p**2 * F.softplus(logits)
    focal = torch.where(target > 0.999, missed, invented).sum() / count

    # A cell learns the box whose peak is highest there. Large boxes weigh more, since the CRF acts on them most.
    height, owner = peaks.max(1)
    owned = boxes[..., 1:].gather(1, owner[..., None].expand(-1, -1, 4))
    weight = height * (height > 0.05) / peaks.sum(2).gather(1, owner).clamp(min=1).pow(0.75)
    sides = distances.flatten(2).transpose(1, 2)
    _, generalised = overlaps(torch.cat([cells - sides[..., :2], cells + sides[..., 2:]], 2), owned)
    return focal + BOX_WEIGHT * (weight * (1 - generalised)).sum() / weight.sum().clamp(min=1)


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes whose last axis is left, top, right, bottom."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).relu().unbind(-1)
        return width * height

    (low_a, high_a), (low_b, high_b) = a.chunk(2, -1), b.chunk(2, -1)
    shared = area(low_a.maximum(low_b), high_a.minimum(high_b))
    union = area(low_a, high_a) + area(low_b, high_b) - shared + 1e-6
    hull = area(low_a.minimum(low_b), high_a.maximum(high_b)) + 1e-6
    return shared / union, shared / union - 1 + union / hull


def _match(found: Boxes, truth: Boxes) -> list[tuple[float, bool]]:
    """Each found box's score, and whether it is the first to cover a true box of its class."""
    iou = overlaps(torch.from_numpy(found[:, None, :4]), torch.from_numpy(truth[:, 1:]))[0].numpy()
    iou *= found[:, 5:] == truth[:, 0]
    verdicts = []
    for score, row in zip(found[:, 4], iou, strict=True):
        if hit := bool(row.max(initial=0) >= 0.5):
            iou[:, row.argmax()] = 0
        verdicts.append((float(score), hit))
    return verdicts
