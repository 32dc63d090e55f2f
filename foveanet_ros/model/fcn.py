"""FoveaNet's two-branch FCN: one branch parses the frame, the other the zoomed fovea."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from foveanet_ros.manifest import Architecture
from foveanet_ros.model.layers import conv_bn_relu, resize

HEAD_STAGES = 3  # A road head reads the trunk's first stages, so one head serves both branches.


def backbone(architecture: Architecture, pretrained: bool = False) -> Any:
    """A timm model that returns its four stages' features, from stride 4 on."""
    dilation: dict[str, Any] = {"output_stride": 16} if architecture.output_stride == 16 else {}
    return timm.create_model(
        architecture.backbone, pretrained=pretrained, features_only=True, out_indices=(-4, -3, -2, -1), **dilation
    )


class Decoder(nn.Module):
    """Dilated context on the deepest features, then a ladder up to the finest."""

    def __init__(
        self,
        channels: Sequence[int],
        outputs: int,
        widths: Sequence[int] = (128, 128, 64, 64),
        dilations: Sequence[int] = (2, 4),
    ) -> None:
        super().__init__()
        self.reduce = conv_bn_relu(channels[-1], widths[0], 1)
        self.context = nn.ModuleList(conv_bn_relu(widths[0], widths[0], 3, dilation) for dilation in dilations)
        self.skip = nn.ModuleList(conv_bn_relu(*pair, 1) for pair in zip(channels[-2::-1], widths, strict=False))
        self.blend = nn.ModuleList(conv_bn_relu(widths[n], widths[n + 1], 3) for n in range(len(channels) - 1))
        self.classify = nn.Conv2d(widths[-1], outputs, 1)

    def ladder(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Each rung's output, the finest last."""
        x = self.reduce(features[-1])
        for context in self.context:
            x = x + context(x)
        rungs = []
        for skip, blend, finer in zip(self.skip, self.blend, features[-2::-1], strict=True):
            x = blend(resize(x, finer.shape[-2:]) + skip(finer))
            rungs.append(x)
        return rungs

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return self.classify(self.ladder(features)[-1])


class TwoBranchFCN(nn.Module):
    """Both branches take normalised RGB and return logits at stride 4."""

    FEATURES = 128 + 64

    def __init__(self, classes: int, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.trunk = self.fovea_trunk = backbone(architecture, pretrained)
        if architecture.shared_stages < 4:
            self.fovea_trunk = backbone(architecture, pretrained)
            last_shared = self.trunk.feature_info.module_name(architecture.shared_stages - 1)
            for name, stage in self.trunk.named_children():
                setattr(self.fovea_trunk, name, stage)
                if name == last_shared.replace(".", "_"):
                    break
        channels = self.trunk.feature_info.channels()
        self.coarse, self.fovea = Decoder(channels, classes), Decoder(channels, classes)

    def parse_frame(self, image: Tensor, head: nn.Module | None = None) -> tuple[Tensor, ...]:
        """Also returns features at stride 8, for the detector and the CRF, and then the cues of any `head`."""
        stages = self.trunk(image)
        stride16, stride8, stride4 = self.coarse.ladder(stages)
        outputs = self.coarse.classify(stride4), torch.cat([resize(stride16, stride8.shape[-2:]), stride8], 1)
        return outputs if head is None else (*outputs, head(stages[:HEAD_STAGES]))

    def parse_fovea(self, zoomed: Tensor) -> Tensor:
        return self.fovea(self.fovea_trunk(zoomed))

    def parse_fovea_with_cues(self, zoomed: Tensor, head: nn.Module) -> tuple[Tensor, Tensor]:
        stages = self.fovea_trunk(zoomed)
        return self.fovea(stages), head(stages[:HEAD_STAGES])
