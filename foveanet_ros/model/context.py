"""The robust mode's context branch: a frozen DINOv2, and a head of ours on its tokens."""

from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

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
STRIDE = TOKEN // 4  # Of the head's logits.
TAPS = 5, 8, 11  # The blocks whose tokens the head reads.
THIN_MARGIN = 0.5  # How far the branch may score a thin class below its own best. Set on val.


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
    """Returns the classes' logits and, in a last channel, that of a pasted thing, which only training reads."""

    def __init__(self, classes: int, width: int = 128) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(0.1)
        self.reduce = conv_bn_relu(Transformer.CHANNELS, width, 1)
        self.mix = conv_bn_relu(width, width, 3)
        self.enlarge = conv_bn_relu(width, 4 * 48, 1)
        self.blend = conv_bn_relu(48, 48, 3)
        self.classify = nn.Conv2d(48, 4 * (classes + 1), 1)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.reduce(self.dropout(tokens))
        x = F.pixel_shuffle(self.enlarge(x + self.mix(x)), 2)
        return F.pixel_shuffle(self.classify(x + self.blend(x)), 2)


def add_to_scores(scores: Tensor, context: Tensor, manifest: Manifest) -> Tensor:
    """The mean of both. A token is too coarse to see a pole, so the branch hardly votes against a thin class.

    After an FP16 overflow the branch has no opinion, and the FCN's classes stand.
    """
    logits = finite(context[:, :-1])
    margins = [THIN_MARGIN if kind.thin else 1e4 for kind in manifest.network_classes]
    floor = logits.amax(1, keepdim=True) - logits.new_tensor(margins)[:, None, None]
    return (scores + resize(torch.maximum(logits, floor), scores.shape[2:])) / 2
