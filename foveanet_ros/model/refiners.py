"""The three refiners. Each takes class scores at any stride, and returns them corrected."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.layout import CELL
from foveanet_ros.manifest import SUPERPIXEL, Manifest
from foveanet_ros.model import mrf
from foveanet_ros.model.enet import ENet
from foveanet_ros.model.fcn import TwoBranchFCN
from foveanet_ros.model.layers import finite, resize
from foveanet_ros.model.mean_field import DenseCRFs, log_parameter
from foveanet_ros.model.perspective import spatial_support
from foveanet_ros.model.superpixels import Superpixels

FAR_HEAT = 0.1  # Where the perspective-aware CRF has half its strength.
RIVALRY = 2.0  # The higher, the more a thin class's rival is the likeliest broad class alone.
NEVER = -1e3  # The logit of a label that a CRF does not have.


def reduce_scores(scores: Tensor, image: Tensor, visible: Tensor) -> tuple[Tensor, Superpixels]:
    """Inference runs on the heatmap's cells. The scores' finer detail passes through untouched."""
    colour = F.avg_pool2d(image, CELL)
    colour = 2 * colour - colour.mean(1, keepdim=True)  # Hue parts things more reliably than brightness does.
    superpixels = Superpixels(colour, visible, SUPERPIXEL // CELL)
    return finite(resize(scores, colour.shape[2:])), superpixels


def _correct(scores: Tensor, change: Tensor) -> Tensor:
    return finite(scores) + resize(change, scores.shape[2:])


class ThinClassGuard(nn.Module):
    """Smoothing eats thin things. So a thin class gains at least as much as the broad classes that rival it."""

    thin: Tensor

    def __init__(self, thin: list[bool]) -> None:
        super().__init__()
        self.register_buffer("thin", torch.tensor(thin).float()[:, None, None], persistent=False)
        self.growth = log_parameter(0.7)  # The share that it keeps of any gain beyond theirs.

    def forward(self, logits: Tensor, change: Tensor) -> Tensor:
        rivals = (RIVALRY * logits + NEVER * self.thin).softmax(1)
        lead = change - (rivals * change).sum(1, keepdim=True)
        return change + self.thin * (self.growth.exp() * lead.relu() - lead)


class PlainCRF(nn.Module):
    """Krähenbühl and Koltun's dense CRF, the baseline of both papers."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.crf = DenseCRFs(1, classes, per_pair=False)

    def forward(self, scores: Tensor, image: Tensor, visible: Tensor) -> Tensor:
        return _correct(scores, -self.crf(*reduce_scores(scores, image, visible)))


class PerspectiveCRF(nn.Module):
    """FoveaNet's CRF: near objects are smoothed hard and far ones lightly."""

    def __init__(self, thin: list[bool]) -> None:
        super().__init__()
        # Two steps settle the borders. A large hole in a near object closes only from its edge inwards.
        self.crf, self.shelter = DenseCRFs(1, len(thin), TwoBranchFCN.FEATURES, steps=5), ThinClassGuard(thin)
        self.floor = log_parameter(0.5)
        self.heat_offset = log_parameter(0.05)  # Where heat is nearly zero, its noise would rule the ratio.

    def forward(
        self, scores: Tensor, image: Tensor, visible: Tensor, features: Tensor, heat: Tensor, boxes: Tensor
    ) -> Tensor:
        logits, superpixels = reduce_scores(scores, image, visible)
        position = superpixels.position * (SUPERPIXEL / CELL)
        heat = finite(heat).relu()
        pairs = spatial_support(position, finite(boxes), heat + self.heat_offset.exp(), visible, self.floor.exp())
        change = self.shelter(logits, -self.crf(logits, superpixels, finite(features), pairs))
        # A far road user is smaller than a superpixel, so equation 2 cannot see it. Its own pixels' heat can.
        nearness = 1 / (1 + (heat / FAR_HEAT).square())
        return _correct(scores, change * nearness)


class HierarchicalInference(nn.Module):
    """An MRF over categories, then one CRF for each category: its own classes against all the others."""

    in_category: Tensor
    in_label: Tensor
    first_merge: Tensor

    def __init__(self, categories: list[list[int]], thin: list[bool]) -> None:
        super().__init__()
        classes, labels = sum(map(len, categories)), 1 + max(map(len, categories))
        in_label = torch.zeros(len(categories), labels, classes)
        for category, members in enumerate(categories):
            in_label[category, range(1, 1 + len(members)), members] = 1
        in_category = in_label.sum(1)
        first_merge = in_label.clone()
        in_label[:, 0], first_merge[:, 0] = 1 - in_category, -in_category
        self.register_buffer("in_category", in_category, persistent=False)
        self.register_buffer("in_label", in_label.flatten(0, 1), persistent=False)
        self.register_buffer("first_merge", first_merge.flatten(0, 1).t().contiguous(), persistent=False)
        self.mrf_strength, self.mrf_colour_spread = log_parameter(0.5), log_parameter(0.5)
        self.mrf_weight = log_parameter(0.2, len(categories))
        self.crfs = DenseCRFs(len(categories), labels, ENet.FEATURES)
        # A class starts with what its own CRF gave it against "other", and learns what to take from the rest.
        self.merge = nn.Parameter(torch.zeros_like(self.first_merge))
        self.shelter = ThinClassGuard(thin)

    def forward(self, scores: Tensor, image: Tensor, visible: Tensor, features: Tensor) -> Tensor:
        logits, superpixels = reduce_scores(scores, image, visible)
        unary = -(superpixels.splat(logits.softmax(1)) @ self.in_category.t() + 1e-4).log()
        weights = mrf.edge_weights(superpixels, self.mrf_strength.exp(), self.mrf_colour_spread.exp())
        category = (-mrf.min_marginals(unary, weights, superpixels)).softmax(2)
        prior = superpixels.slice((category * self.mrf_weight.exp()) @ self.in_category)

        labels = (_mix((logits + prior).softmax(1), self.in_label) + 1e-8).log()
        labels = labels + NEVER * (1 - self.in_label.amax(1))[:, None, None]
        cost = self.crfs(labels, superpixels, finite(features))
        return _correct(scores, self.shelter(logits, prior - _mix(cost, self.first_merge + self.merge)))


def _mix(x: Tensor, matrix: Tensor) -> Tensor:
    return F.conv2d(x, matrix[..., None, None])


class Refiners(nn.Module):
    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        thin = [kind.thin for kind in manifest.scored_classes]
        self.perspective, self.hierarchy = PerspectiveCRF(thin), HierarchicalInference(manifest.class_groups, thin)
        self.plain_accurate, self.plain_fast = PlainCRF(len(thin)), PlainCRF(len(thin))
