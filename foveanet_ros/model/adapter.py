"""What `foveanet adapt` learns: a small head that corrects a mode's scores, and adds those of new classes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.manifest import Manifest
from foveanet_ros.model.context import Transformer
from foveanet_ros.model.enet import ENet
from foveanet_ros.model.fcn import TwoBranchFCN
from foveanet_ros.model.layers import conv_bn_relu, finite, resize

STRIDE = 2  # Of the corrections. The scores' finer detail passes through.
WIDTH, FINE_WIDTH = 48, 32  # Channels at strides 8 and 4.
RULED_OUT = 12.0  # A class this far behind the best is simply absent.
UNSEEN = -6.0  # A new class's log-odds before learning, and on unfamiliar frames.
# In units of the distance that the user's own frames have. Corrections fade out from the first to the second.
FAMILIAR, FOREIGN = 1.35, 1.7


class Familiarity(nn.Module):
    """How like the user's frames a frame is, from 0 to 1: by its features' mean Mahalanobis distance from theirs.

    A few frames say nothing of other cameras and other places, so there the model's own answer must stand.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.whiten = nn.Conv2d(channels, channels, 1).requires_grad_(False)

    def distance(self, features: Tensor, visible: Tensor) -> Tensor:
        squares = self.whiten(features).square().mean(1, keepdim=True)
        return (squares * visible).mean((2, 3), keepdim=True) / (visible.mean((2, 3), keepdim=True) + 1e-6)

    def forward(self, features: Tensor, visible: Tensor) -> Tensor:
        return ((FOREIGN - self.distance(features, visible)) / (FOREIGN - FAMILIAR)).clamp(0, 1)


class Adapter(nn.Module):
    """Reads a network's features at stride 8 and, in the robust mode, the transformer's tokens.

    It starts out changing nothing.
    """

    def __init__(self, known: int, added: int, channels: int, token_channels: int = 0) -> None:
        super().__init__()
        self.known, self.added = known, added
        self.familiarity = Familiarity(channels)
        self.dropout = nn.Dropout2d(0.1)
        self.reduce = conv_bn_relu(channels, WIDTH, 1)
        self.reduce_tokens = conv_bn_relu(token_channels, WIDTH, 1) if token_channels else None
        self.mix = conv_bn_relu(WIDTH, WIDTH, 3)
        self.narrow = conv_bn_relu(WIDTH, FINE_WIDTH, 1)
        self.read_scores = _to_stride_4(known, 2)
        self.read_image = _to_stride_4(3, 4)
        self.blend = conv_bn_relu(FINE_WIDTH, FINE_WIDTH, 3)
        self.combine = conv_bn_relu(FINE_WIDTH, 2 * FINE_WIDTH, 1)
        self.classify = nn.Conv2d(2 * FINE_WIDTH, 4 * (known + added), 1)
        self.scale_changes(0, 0)

    def forward(
        self, scores: Tensor, image: Tensor, visible: Tensor, features: Tensor, tokens: Tensor | None = None
    ) -> Tensor:
        scores, features = finite(scores), finite(features)
        reduced = resize(scores, (image.shape[2] // STRIDE, image.shape[3] // STRIDE))
        changes = self.changes(reduced, image, features, None if tokens is None else finite(tokens))
        return self.apply_changes(scores, resize(changes * self.familiarity(features, visible), scores.shape[2:]))

    def changes(self, scores: Tensor, image: Tensor, features: Tensor, tokens: Tensor | None = None) -> Tensor:
        """`scores` are at `STRIDE`, and so is the result."""
        x = self.reduce(self.dropout(features))
        if self.reduce_tokens is not None:
            x = x + resize(self.reduce_tokens(self.dropout(tokens)), x.shape[2:])
        nearness = ((scores - scores.amax(1, keepdim=True)) / RULED_OUT + 1).relu()
        detail = self.read_scores(nearness.square()) + self.read_image(image)
        x = resize(self.narrow(x + self.mix(x)), detail.shape[2:]) + detail
        return F.pixel_shuffle(self.classify(self.combine(x + self.blend(x))), 2)

    def apply_changes(self, scores: Tensor, changes: Tensor) -> Tensor:
        """A new class is scored against the best known one, so it leaves their order as it is."""
        known = scores + changes[:, : self.known]
        if not self.added:
            return known
        return torch.cat([known, known.amax(1, keepdim=True) + UNSEEN + changes[:, self.known :]], 1)

    @torch.no_grad()
    def scale_changes(self, known: float, added: float = 1) -> None:
        for parameter in self.classify.parameters():
            parameter[: 4 * self.known] *= known
            parameter[4 * self.known :] *= added


def _to_stride_4(channels: int, step: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, FINE_WIDTH, step, step, bias=False), nn.BatchNorm2d(FINE_WIDTH), nn.ReLU())


def adapter_name(mode: str, number: int) -> str:
    return f"{mode}_{number}"


def adapters(manifest: Manifest) -> nn.ModuleDict:
    """One for each mode, for each time that the model was adapted."""
    channels = {"accurate": (TwoBranchFCN.FEATURES, 0), "fast": (ENet.FEATURES, 0)}
    if "context" in manifest.heads:
        channels["robust"] = TwoBranchFCN.FEATURES, Transformer.CHANNELS
    modules, known = nn.ModuleDict(), len(manifest.network_classes)
    for number, added in enumerate(manifest.adaptations):
        for mode, (features, tokens) in channels.items():
            modules[adapter_name(mode, number)] = Adapter(known, added, features, tokens)
        known += added
    return modules
