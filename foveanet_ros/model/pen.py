"""The perspective estimation network: a heatmap that is high where things are far away."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.manifest import Architecture
from foveanet_ros.model.fcn import Decoder, backbone


class PEN(nn.Module):
    """A head on the FCN's trunk that reads a half-size frame or, as in the paper, an FCN of its own."""

    def __init__(self, shared_trunk: Any, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        channels = shared_trunk.feature_info.channels()
        self.trunk = backbone(architecture, pretrained) if architecture.full_size_pen else None
        # The fovea branch waits for PEN, so the small one skips the trunk's last stage.
        self.head = Decoder(channels, 1) if self.trunk else Decoder(channels[:3], 1, (96, 48, 32), (2, 4, 8))

    def forward(self, image: Tensor, shared_trunk: nn.Module) -> Tensor:
        """Heat at stride 8. Whatever falls below zero counts as zero."""
        if self.trunk:
            return F.avg_pool2d(self.head(self.trunk(image)), 2)
        return self.head(shared_trunk(F.avg_pool2d(image, 2))[:3])
