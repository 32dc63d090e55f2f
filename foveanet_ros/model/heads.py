"""Small heads that find obstacles and lane markings in a frozen network's features."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.fcn import HEAD_STAGES, Decoder
from foveanet_ros.model.layers import conv_bn_relu

# The channels of a head's output, which are called cues. Each is a logit of its own.
RAISED, UNKNOWN, MARKING = range(3)  # Anything but the ground; a thing on it that has no class; paint.
CUES = 3
ABSENT = -20.0  # What a cue counts as after an FP16 overflow.


class RoadHead(nn.Module):
    """Takes features from stride 4 on, and returns the cues at stride 2."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int], dilations: Sequence[int]) -> None:
        super().__init__()
        self.decoder = Decoder(channels, 4 * CUES, widths, dilations)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return F.pixel_shuffle(self.decoder(features), 2)


class ENetHead(RoadHead):
    """Also reads ENet's first block. A far obstacle is a few pixels wide, and the later blocks lose its colour."""

    def __init__(self) -> None:
        super().__init__((64 + 16, 128), widths=(32, 32), dilations=(1, 2, 4))
        self.detail = conv_bn_relu(16, 16, 3, stride=2)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        first, fine, deep = features
        return super().forward([torch.cat([fine, self.detail(first)], 1), deep])


def fcn_head(trunk_channels: Sequence[int]) -> RoadHead:
    return RoadHead(trunk_channels[:HEAD_STAGES], widths=(64, 32, 16), dilations=(1, 2))
