"""The robust mode's context branch: a frozen DINOv2, and a head of ours on its tokens."""

from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from foveanet_ros.layout import CELL
from foveanet_ros.manifest import SUPERPIXEL, Manifest
from foveanet_ros.model.layers import conv_bn_relu, finite, resize
from foveanet_ros.storage.downloads import Download

DINOV2 = Download(
    name="vit_small_patch14_reg4_dinov2.safetensors",
    repository="timm/vit_small_patch14_reg4_dinov2.lvd142m",
    revision="c04b5193082a8d5b0c4856c7937384a48136c5de",
    file="model.safetensors",
    sha256="dca70548ecd7b03ffba6172c4db403014511b5ee6073f9fca72ba9e6e602a25d",
    megabytes=88,
    licence="Apache-2.0",
)
TOKEN = SUPERPIXEL  # Working pixels to a token. Every working size is a whole number of them.
STRIDE = 4  # Of the head's logits.
TAPS = 5, 8, 11  # The blocks whose tokens the head reads.
# These were set on val. A margin is how far below its own best class a network may score another.
FCN_WEIGHT, BRANCH_WEIGHT = 0.8, 1.2
THIN_MARGIN = 0.5  # The branch's, for a thin class.
BROAD_MARGIN = 4.0  # The FCN's, for any other.


class Transformer(nn.Module):
    """timm's own forward pass resamples the positions with antialiasing, which TensorRT cannot do."""

    CHANNELS = 384 * len(TAPS)

    def __init__(self, weights: Path) -> None:
        super().__init__()
        with torch.device("meta"):
            self.vit: Any = timm.create_model("vit_small_patch14_reg4_dinov2")
        self.vit.load_state_dict(load_file(weights), assign=True)

    def forward(self, image: Tensor) -> Tensor:
        """From normalised RGB whose sides are multiples of `TOKEN`, one column of features for each token."""
        vit, embed = self.vit, self.vit.patch_embed
        rows, columns = image.shape[2] // TOKEN, image.shape[3] // TOKEN
        patches = embed.proj(resize(image, (rows * embed.patch_size[0], columns * embed.patch_size[1])))
        positions = resize(vit.pos_embed.transpose(1, 2).reshape(1, vit.embed_dim, *embed.grid_size), (rows, columns))
        x = torch.cat([vit.cls_token, vit.reg_token, (patches + positions).flatten(2).transpose(1, 2)], 1)
        tapped = []
        for depth, block in enumerate(vit.blocks):
            x = block(x)
            if depth in TAPS:
                tapped.append(vit.norm(x[:, vit.num_prefix_tokens :]))
        return torch.cat(tapped, 2).transpose(1, 2).reshape(1, self.CHANNELS, rows, columns)


class ContextHead(nn.Module):
    """Tokens say what is there, and a few layers on the picture itself say where it ends.

    Returns the classes' logits and, in a last channel, that of an obstacle.
    """

    def __init__(self, classes: int, width: int = 192, fine_width: int = 48) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(0.15)
        self.reduce = conv_bn_relu(Transformer.CHANNELS, width, 1)
        self.mix = conv_bn_relu(width, width, 3)
        self.enlarge = conv_bn_relu(width, (TOKEN // CELL) ** 2 * fine_width, 1)
        self.detail = nn.Sequential(conv_bn_relu(3, 16, 3, stride=2), conv_bn_relu(16, fine_width, 3, stride=2))
        self.blend = nn.ModuleList(conv_bn_relu(fine_width, fine_width, 3, dilation) for dilation in (1, 2, 1))
        self.classify = nn.Conv2d(fine_width, (CELL // STRIDE) ** 2 * (classes + 1), 1)

    def forward(self, tokens: Tensor, half_size_image: Tensor) -> Tensor:
        x = self.reduce(self.dropout(tokens))
        x = F.pixel_shuffle(self.enlarge(x + self.mix(x)), TOKEN // CELL) + self.detail(half_size_image)
        for blend in self.blend:
            x = x + blend(x)
        return F.pixel_shuffle(self.classify(x), CELL // STRIDE)


def head_inputs(transformer: nn.Module, image: Tensor) -> tuple[Tensor, Tensor]:
    return transformer(image), resize(image, (image.shape[2] // 2, image.shape[3] // 2))


def add_to_scores(scores: Tensor, context: Tensor, manifest: Manifest) -> Tensor:
    """A sum in which each has a limited say on what the other knows better: the FCN sees poles, the branch scenes.

    After an FP16 overflow the branch has no opinion, and the FCN's classes stand.
    """
    thin = [kind.thin for kind in manifest.network_classes]
    logits = _within(finite(context[:, :-1]), [THIN_MARGIN if is_thin else 1e4 for is_thin in thin])
    scores = _within(scores, [1e4 if is_thin else BROAD_MARGIN for is_thin in thin])
    return FCN_WEIGHT * scores + BRANCH_WEIGHT * resize(logits, scores.shape[2:])


def _within(logits: Tensor, margins: list[float]) -> Tensor:
    return torch.maximum(logits, logits.amax(1, keepdim=True) - logits.new_tensor(margins)[:, None, None])
