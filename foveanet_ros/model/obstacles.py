"""From a head's cues to obstacles. The settings were chosen on val frames."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.layout import CELL, Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model import context
from foveanet_ros.model.fovea import fuse
from foveanet_ros.model.heads import ABSENT, MARKING, RAISED, UNKNOWN
from foveanet_ros.model.layers import centres, finite, resize


class Caution(NamedTuple):
    threshold: float  # Of the peak that starts an obstacle, at the ground's far end.
    near_penalty: float  # At its near end. A real thing is large and plain to see there, unlike a leaf or a drain.
    paint_penalty: float  # For a peak within two cells of paint. A short dash looks much like a white box.
    rim: float  # An obstacle reaches as far from its peak as the cue stays above this.


CAUTION = {
    "robust": Caution(threshold=1.0, near_penalty=1.5, paint_penalty=2.0, rim=-1.5),
    "accurate": Caution(threshold=0.8, near_penalty=1.5, paint_penalty=2.0, rim=-1.5),
    "fast": Caution(threshold=0.4, near_penalty=2.0, paint_penalty=1.0, rim=-2.2),
}
REACH = 9  # Cells; the side of the square in which a peak counts.
ROAD_USER_PENALTY = 6.0  # For a peak amid road users. Feet, wheels and lamps look like things of their own.
AFLOAT_PENALTY = 6.0  # For a peak with no ground in reach, such as a traffic light against the sky.
FOVEA_WEIGHT = 0.75  # A far obstacle is only a few of the coarse branch's pixels.
CONTEXT_WEIGHT = 0.3  # Of the context branch's own logit for an obstacle,
CONTEXT_NEUTRAL = -3.0  # above or below this.
SURELY_GROUND = -1.5  # Below this, the cue `RAISED` counts against the network:
GROUND_GAIN = 5.0  # by this much for each unit in ENet,
VERGE_GAIN = 3.0  # and in the FCN.


def favour_ground(scores: Tensor, cues: Tensor, manifest: Manifest) -> Tensor:
    """ENet takes a wide, bare road for a bonnet. Its head has seen more surfaces, and overrules it where it is sure."""
    gains = [GROUND_GAIN * (class_id in manifest.ground) for class_id in range(len(manifest.network_classes))]
    return _where_surely_ground(scores, cues, gains)


def fuse_with_cues(
    coarse: Tensor,
    fovea: Tensor,
    window: Tensor,
    coarse_cues: Tensor,
    fovea_cues: Tensor,
    manifest: Manifest,
    layout: Layout,
) -> tuple[Tensor, Tensor]:
    """The FCN takes moss and leaves for the verge, and the CRF would spread that across the road."""
    cues = fuse(finite(coarse_cues, ABSENT), finite(fovea_cues, ABSENT), window, layout, weight=FOVEA_WEIGHT)
    gains = [-VERGE_GAIN * (kind.category == "nature") for kind in manifest.network_classes]
    return _where_surely_ground(fuse(coarse, fovea, window, layout), cues, gains), cues


def obstacle_logit(
    cues: Tensor,
    scores: Tensor,
    context_logits: Tensor | None = None,
    *,
    manifest: Manifest,
    layout: Layout,
    caution: Caution,
) -> Tensor:
    """At stride 2. Hysteresis: only a high peak starts an obstacle, and weaker pixels beside it join."""
    unknown = finite(cues[:, UNKNOWN : UNKNOWN + 1], ABSENT)
    peaks = F.max_pool2d(unknown, CELL // 2)
    if context_logits is not None:
        seen = F.max_pool2d(finite(context_logits[:, -1:], CONTEXT_NEUTRAL), CELL // context.STRIDE)
        peaks = peaks + CONTEXT_WEIGHT * (seen - CONTEXT_NEUTRAL)
    if "markings" in manifest.heads:
        paint = F.avg_pool2d(finite(cues[:, MARKING : MARKING + 1], ABSENT).sigmoid(), CELL // 2)
        peaks = peaks - caution.paint_penalty * F.max_pool2d(paint, 5, 1, 2)
    probability = finite(resize(scores, (layout.height // CELL, layout.width // CELL))).softmax(1)
    ground = probability[:, manifest.ground].sum(1, keepdim=True)
    is_afloat = (1 - 2 * F.max_pool2d(ground, REACH, 1, REACH // 2)).relu()
    peaks = peaks - caution.near_penalty * _nearness(ground) - AFLOAT_PENALTY * is_afloat
    if manifest.road_users:
        road_user = probability[:, manifest.road_users].sum(1, keepdim=True)
        peaks = peaks - ROAD_USER_PENALTY * F.avg_pool2d(road_user, 3, 1, 1)
    nearby_peak = F.interpolate(F.max_pool2d(peaks, REACH, 1, REACH // 2), scale_factor=CELL / 2)
    return torch.minimum(unknown - caution.rim, nearby_peak - caution.threshold)


def _nearness(ground: Tensor) -> Tensor:
    """For each row, the share of the ground's rows that lie above it. An eighth of a row's width counts in full."""
    has_ground, row = (8 * ground.mean(3, keepdim=True)).clamp(max=1), centres(ground.shape[2], ground)
    return (row <= row[:, None]).float() @ has_ground / has_ground.sum().clamp(min=1)


def _where_surely_ground(scores: Tensor, cues: Tensor, gains: list[float]) -> Tensor:
    raised = cues[:, RAISED : RAISED + 1]
    certainty = torch.where(raised > ABSENT, SURELY_GROUND - raised, 0.0).relu()  # An overflow is not sure.
    return scores + certainty * scores.new_tensor(gains)[:, None, None]
