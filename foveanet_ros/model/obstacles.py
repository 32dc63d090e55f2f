"""From a head's cues to obstacles. The thresholds were set on val frames."""

import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.layout import CELL, Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.fovea import fuse
from foveanet_ros.model.heads import ABSENT, RAISED, UNKNOWN
from foveanet_ros.model.layers import finite, resize

THRESHOLDS = {"robust": 1.2, "accurate": 1.2, "fast": 2.0}  # Of the peak that starts an obstacle.
RIM = -1.5  # An obstacle reaches as far from its peak as the cue stays above this.
REACH = 9  # Cells; the side of the square in which a peak counts.
ROAD_USER_PENALTY = 6.0  # For a peak amid road users. Feet, wheels and lamps look like things of their own.
FOVEA_WEIGHT = 0.75  # A far obstacle is only a few of the coarse branch's pixels.
SURELY_GROUND = -2.5  # Below this, the cue `RAISED` counts against ENet,
GROUND_GAIN = 5.0  # by this much for each unit.


def favour_ground(scores: Tensor, cues: Tensor, manifest: Manifest) -> Tensor:
    """ENet takes a wide, bare road for a bonnet. Its head has seen more surfaces, and overrules it where it is sure."""
    gain = [GROUND_GAIN if class_id in manifest.ground else 0.0 for class_id in range(len(manifest.network_classes))]
    certainty = (SURELY_GROUND - finite(cues[:, RAISED : RAISED + 1])).relu()
    return scores + F.interpolate(certainty, scale_factor=2.0) * scores.new_tensor(gain)[:, None, None]


def fuse_cues(coarse: Tensor, fovea: Tensor, window: Tensor, layout: Layout) -> Tensor:
    return fuse(finite(coarse, ABSENT), finite(fovea, ABSENT), window, layout, weight=FOVEA_WEIGHT)


def obstacle_logit(cues: Tensor, scores: Tensor, manifest: Manifest, layout: Layout, threshold: float) -> Tensor:
    """At stride 2. Hysteresis: only a peak over `threshold` starts an obstacle, and weaker pixels beside it join."""
    unknown = finite(cues[:, UNKNOWN : UNKNOWN + 1], ABSENT)
    peaks = F.max_pool2d(unknown, CELL // 2)
    if manifest.road_users:
        probability = finite(resize(scores, (layout.height // CELL, layout.width // CELL))).softmax(1)
        road_user = probability[:, manifest.road_users].sum(1, keepdim=True)
        peaks = peaks - ROAD_USER_PENALTY * F.avg_pool2d(road_user, 3, 1, 1)
    nearby_peak = F.interpolate(F.max_pool2d(peaks, REACH, 1, REACH // 2), scale_factor=CELL / 2)
    return torch.minimum(unknown - RIM, nearby_peak - threshold)
