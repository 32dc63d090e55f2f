"""A light road-user detector on the coarse branch's features: objects are peaks, as in CenterNet."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.layers import centres, conv_bn_relu, points

STRIDE = 8
MAX_BOXES = 32
MAX_OVERLAP = 0.5


class Detector(nn.Module):
    def __init__(self, channels: int, kinds: int, width: int = 64) -> None:
        super().__init__()
        self.reduce = conv_bn_relu(channels, width, 1)
        self.context = nn.ModuleList(conv_bn_relu(width, width, 3, dilation) for dilation in (1, 2, 4, 8, 1))
        self.classify, self.regress = nn.Conv2d(width, kinds, 1), nn.Conv2d(width, 4, 1)
        nn.init.constant_(self.classify.bias, -4.0)  # type: ignore[arg-type]

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Per cell: a logit for each kind, and the distances to the left, top, right and bottom sides in cells."""
        x = self.reduce(features)
        for context in self.context:
            x = x + context(x)
        return self.classify(x), self.regress(x).clamp(max=6.0).exp()


def best_boxes(logits: Tensor, distances: Tensor) -> Tensor:
    """Rows of left, top, right, bottom (in cells), score and kind, the best first. Duplicates score zero."""
    scores = logits.amax(1, keepdim=True).sigmoid()
    peaks = scores * (scores >= F.max_pool2d(scores, 3, 1, 1))
    scores, cells = peaks.flatten(1).topk(MAX_BOXES)
    centre = points(centres(logits.shape[2], logits), centres(logits.shape[3], logits)).flatten(0, 1)[cells]
    sides, kinds = _pick(distances, cells), _pick(logits, cells).argmax(2, keepdim=True)
    low, high = centre - sides[..., :2], centre + sides[..., 2:]
    return torch.cat([low, high, scores[..., None] * _is_first(low, high), kinds.float()], 2)


def _pick(maps: Tensor, cells: Tensor) -> Tensor:
    return maps.flatten(2).transpose(1, 2).gather(1, cells[..., None].expand(-1, -1, maps.shape[1]))


def _is_first(low: Tensor, high: Tensor) -> Tensor:
    """Non-maximum suppression in one step: whether no better box overlaps each box."""
    sides = (torch.minimum(high[:, None], high[:, :, None]) - torch.maximum(low[:, None], low[:, :, None])).relu()
    shared, area = sides[..., 0] * sides[..., 1], (high - low)[..., :1] * (high - low)[..., 1:]
    overlap = shared / (area + area.transpose(1, 2) - shared + 1e-3)
    rank = centres(MAX_BOXES, low)
    return (overlap * (rank < rank[:, None])).amax(2, keepdim=True) < MAX_OVERLAP
