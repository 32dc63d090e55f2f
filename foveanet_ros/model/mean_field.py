"""Mean-field inference in fully connected CRFs: the core of all three refiners.

There are three kernels. Smoothness joins a pixel to the next ones. Appearance joins it to the superpixels of its own
colour nearby. The distant kernel joins every pair of superpixels that look alike, and reaches pixels by appearance.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.layers import centres
from foveanet_ros.model.neighbourhood import Neighbourhood
from foveanet_ros.model.superpixels import Superpixels, look_spread

SMOOTHING_SIDE = 3
APPEARANCE_RADIUS = 2  # Cells.
EMBEDDING = 8


def log_parameter(value: float, *shape: int) -> nn.Parameter:
    """Settings are stored as logarithms, so that learning keeps them positive."""
    return nn.Parameter(torch.full(shape or (1,), math.log(value)))


class Potts(nn.Module):
    """The cost of two labels differing: one weight, which `per_pair` scales for each label and each pair of them."""

    def __init__(self, crfs: int, labels: int, weight: float, per_pair: bool) -> None:
        super().__init__()
        self.labels = labels
        self.weight = log_parameter(weight, crfs, 1, 1)
        self.by_label = log_parameter(1, crfs, labels, 1) if per_pair else None
        self.by_pair = log_parameter(1, crfs, labels, labels) if per_pair else None

    def forward(self) -> Tensor:
        label = centres(self.labels, self.weight)
        weight: Tensor = self.weight
        if self.by_label is not None and self.by_pair is not None:
            weight = weight + self.by_label + self.by_pair / 2
        return ((weight + weight.transpose(1, 2)) / 2).exp() * (label != label[:, None])


class DenseCRFs(nn.Module):
    """Independent CRFs over one picture, each with its own settings, solved side by side."""

    def __init__(self, crfs: int, labels: int, features: int = 0, per_pair: bool = True, steps: int = 2) -> None:
        super().__init__()
        self.crfs, self.labels, self.steps = crfs, labels, steps
        self.unary_scale = log_parameter(2.0, crfs, 1, 1)
        self.smoothness = Potts(crfs, labels, 0.1, per_pair)
        self.smoothness_reach = log_parameter(1.0, crfs, 1, 1)  # Pixels.
        self.appearance = Potts(crfs, labels, 2.0, per_pair)
        self.appearance_reach = log_parameter(1.5, crfs, 1, 1)  # Cells.
        self.appearance_spread = log_parameter(0.1, crfs, 1, 1)
        self.distant = Potts(crfs, labels, 0.6, per_pair)
        self.distant_reach = log_parameter(15.0 if features else 3.0, crfs, 1, 1)
        self.distant_spread = log_parameter(1.0 if features else 0.15, crfs, 1, 1)
        self.embed = nn.Conv2d(features, crfs * EMBEDDING, 1, bias=False) if features else None

    def forward(
        self, logits: Tensor, superpixels: Superpixels, features: Tensor | None = None, support: Tensor | None = None
    ) -> Tensor:
        """Each label's pairwise cost at each pixel, in units of `logits`. Channels run over CRFs, then labels.

        `support` scales the pairwise term for each pair of superpixels.
        """
        crfs, labels, (height, width) = self.crfs, self.labels, logits.shape[2:]
        nearby = Neighbourhood(superpixels.rows, superpixels.columns, APPEARANCE_RADIUS, logits)
        spreads = look_spread(self.appearance_spread, self.appearance_reach).exp()
        smoothing, appearance = self._smoothing_kernel(), superpixels.affinity(nearby, spreads, by_size=True)
        distant = self._distant_kernel(superpixels, features)
        if support is not None:
            distant, nearby_support = distant * support[:, None], nearby.of_pairs(support)
            own_support = superpixels.slice(nearby_support[:, :, nearby.places // 2])
        smooth_potts, near_potts, far_potts = self.smoothness(), self.appearance(), self.distant()
        cost = None
        for _ in range(self.steps):
            energy = (logits if cost is None else logits - cost).reshape(-1, crfs, labels, height * width)
            belief = (energy * self.unary_scale.exp()).softmax(2).reshape(-1, crfs * labels, height, width)
            smooth = F.conv2d(belief, smoothing, padding=SMOOTHING_SIDE // 2, groups=crfs * labels)
            smooth = F.conv2d(smooth, smooth_potts.reshape(-1, labels, 1, 1), groups=crfs)
            votes = self._per_crf(superpixels.splat(belief))
            near, far = votes @ near_potts, distant @ votes @ far_potts
            if support is None:
                sent = nearby.around(near + far)
            else:
                sent, smooth = nearby.around(near) * nearby_support[:, None] + nearby.around(far), smooth * own_support
            cost = superpixels.to_pixels(appearance @ sent) + smooth
        assert cost is not None
        return cost

    def _smoothing_kernel(self) -> Tensor:
        offset = centres(SMOOTHING_SIDE, self.smoothness_reach) - SMOOTHING_SIDE / 2
        distance = offset.square() + offset.square()[:, None]
        kernel = (-distance / 2 / (2 * self.smoothness_reach).exp() - 1e9 * (distance == 0)).flatten(1).softmax(1)
        return kernel[:, None].expand(-1, self.labels, -1).reshape(-1, 1, SMOOTHING_SIDE, SMOOTHING_SIDE)

    def _distant_kernel(self, superpixels: Superpixels, features: Tensor | None) -> Tensor:
        """Each row sums to one, and a superpixel counts as often as it has pixels: one product and one softmax."""
        point = superpixels.looks[:, None] / look_spread(self.distant_spread, self.distant_reach).exp()
        if self.embed is not None:
            embedding = superpixels.splat(self.embed(features))
            point = torch.cat([point, self._per_crf(embedding)], 3)
        bias = superpixels.size[:, None].log() - point.square().sum(3, keepdim=True) / 2
        return (torch.cat([point, torch.ones_like(bias)], 3) @ torch.cat([point, bias], 3).transpose(2, 3)).softmax(3)

    def _per_crf(self, values: Tensor) -> Tensor:
        return values.reshape(-1, values.shape[1], self.crfs, values.shape[2] // self.crfs).transpose(1, 2)
