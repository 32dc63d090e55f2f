"""From a head's cues to obstacles. The thresholds were set on val frames."""

import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.layout import CELL, Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.heads import ABSENT, UNKNOWN
from foveanet_ros.model.layers import finite, resize

THRESHOLDS = {"robust": 1.0, "accurate": 1.0, "fast": 1.0}  # Of the peak that starts an obstacle.
RIM = -1.5  # An obstacle reaches as far from its peak as the cue stays above this.
REACH = 5  # Cells; the side of the square in which a peak counts.
ROAD_USER_PENALTY = 6.0  # For a peak amid road users. Feet, wheels and lamps look like things of their own.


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
