"""Mean-field inference in fully connected CRFs: the core of all three refiners.

The smoothness kernel is a convolution over pixels. The long-range kernels are one matrix over superpixels.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.layers import centres
from foveanet_ros.model.superpixels import Superpixels

STEPS = 4
SMOOTHING_SIDE = 5
EMBEDDING = 8


def log_parameter(value: float, *shape: int) -> nn.Parameter:
    """Settings are stored as logarithms, so that learning keeps them positive."""
    return nn.Parameter(torch.full(shape or (1,), math.log(value)))


@dataclass(frozen=True)
class Support:
    """Scales the pairwise term: between superpixels, and between each pixel and those next to it."""

    pairs: Tensor
    pixels: Tensor


class Potts(nn.Module):
    """The cost of two labels differing: one weight, or one for each pair of labels."""

    def __init__(self, crfs: int, labels: int, weight: float, per_pair: bool) -> None:
        super().__init__()
        self.labels = labels
        self.weight = log_parameter(weight, crfs, *((labels, labels) if per_pair else (1, 1)))

    def forward(self) -> Tensor:
        label = centres(self.labels, self.weight)
        return ((self.weight + self.weight.transpose(1, 2)) / 2).exp() * (label != label[:, None])


class DenseCRFs(nn.Module):
    """Independent CRFs over one picture, each with its own settings, solved side by side."""

    def __init__(self, crfs: int, labels: int, features: int = 0, per_pair: bool = True) -> None:
        super().__init__()
        self.crfs, self.labels = crfs, labels
        self.unary_scale = log_parameter(1.0, crfs, 1, 1)
        self.smoothness = Potts(crfs, labels, 0.3, per_pair)
        self.smoothness_reach = log_parameter(1.0, crfs, 1, 1)  # Pixels.
        self.appearance = Potts(crfs, labels, 1.0, per_pair)
        self.colour_reach = log_parameter(2.0, crfs, 1, 1)  # Cells.
        self.colour_spread = log_parameter(0.2, crfs, 1, 1)
        self.embed = nn.Conv2d(features, crfs * EMBEDDING, 1, bias=False) if features else None
        if features:
            self.feature_reach = log_parameter(5.0, crfs, 1, 1)
            self.feature_weight = log_parameter(1.0, crfs, 1, 1)

    def forward(
        self, logits: Tensor, superpixels: Superpixels, features: Tensor | None = None, support: Support | None = None
    ) -> Tensor:
        """Each label's pairwise cost at each pixel, in units of `logits`. Channels run over CRFs, then labels."""
        crfs, labels, (height, width) = self.crfs, self.labels, logits.shape[2:]
        kernel = self._long_range_kernel(superpixels, features)
        if support:
            kernel = kernel * support.pairs[:, None]
        smoothing, near_potts, far_potts = self._smoothing_kernel(), self.smoothness(), self.appearance()
        cost = None
        for _ in range(STEPS):
            energy = (logits if cost is None else logits - cost).reshape(-1, crfs, labels, height * width)
            belief = (energy * self.unary_scale.exp()).softmax(2).reshape(-1, crfs * labels, height, width)
            near = F.conv2d(belief, smoothing, padding=SMOOTHING_SIDE // 2, groups=crfs * labels)
            near = F.conv2d(near, near_potts.reshape(-1, labels, 1, 1), groups=crfs)
            far = kernel @ self._per_crf(superpixels.splat(belief)) @ far_potts
            cost = superpixels.slice(far.transpose(1, 2).flatten(2)) + (near * support.pixels if support else near)
        assert cost is not None
        return cost

    def _smoothing_kernel(self) -> Tensor:
        offset = centres(SMOOTHING_SIDE, self.smoothness_reach) - SMOOTHING_SIDE / 2
        distance = offset.square() + offset.square()[:, None]
        kernel = (-distance / 2 / (2 * self.smoothness_reach).exp()).exp() * (distance > 0)
        kernel = kernel / kernel.sum((1, 2), keepdim=True)
        return kernel[:, None].expand(-1, self.labels, -1, -1).reshape(-1, 1, SMOOTHING_SIDE, SMOOTHING_SIDE)

    def _long_range_kernel(self, superpixels: Superpixels, features: Tensor | None) -> Tensor:
        position, colour = superpixels.position[:, None], superpixels.colour[:, None]
        kernel = _gaussian(superpixels, position / self.colour_reach.exp(), colour / self.colour_spread.exp())
        if self.embed is None or features is None:
            return kernel
        embedding = F.interpolate(self.embed(features), scale_factor=2.0)
        embedding = self._per_crf(superpixels.splat(embedding))
        alike = _gaussian(superpixels, position / self.feature_reach.exp(), embedding)
        return kernel + alike * self.feature_weight.exp()

    def _per_crf(self, values: Tensor) -> Tensor:
        return values.reshape(-1, values.shape[1], self.crfs, values.shape[2] // self.crfs).transpose(1, 2)


def _gaussian(superpixels: Superpixels, position: Tensor, look: Tensor) -> Tensor:
    """Each row sums to one, and a superpixel counts as often as it has pixels: one product and one softmax."""
    point = torch.cat([position, look], 3)
    bias = superpixels.size[:, None].log() - point.square().sum(3, keepdim=True) / 2
    return (torch.cat([point, torch.ones_like(bias)], 3) @ torch.cat([point, bias], 3).transpose(2, 3)).softmax(3)
