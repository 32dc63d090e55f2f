"""ENet (Paszke et al. 2016), the fast path's network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.model.layers import centres


def prelu_bn(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.PReLU(conv.out_channels))


def expand(cin: int, cout: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(cin, cout, 1, bias=False), nn.BatchNorm2d(cout))


def widen(x: Tensor, cin: int, cout: int, first: int = 0) -> Tensor:
    """`x` from channel `first` on, amid zeros. Padding or joining channels would leave the runtimes' fast layouts."""
    return F.conv2d(x, (centres(cout, x)[:, None] - first == centres(cin, x)).to(x.dtype)[..., None, None])


class Bottleneck(nn.Module):
    """ENet's basic block; dilation 0 selects the asymmetric 5x1, 1x5 pair."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        mid = width // 4
        if dilation:
            main: list[nn.Module] = [prelu_bn(nn.Conv2d(mid, mid, 3, 1, dilation, dilation, bias=False))]
        else:
            main = [
                nn.Conv2d(mid, mid, (5, 1), 1, (2, 0), bias=False),
                prelu_bn(nn.Conv2d(mid, mid, (1, 5), 1, (0, 2), bias=False)),
            ]
        self.branch = nn.Sequential(prelu_bn(nn.Conv2d(width, mid, 1, bias=False)), *main, expand(mid, width))
        self.act = nn.PReLU(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(x + self.branch(x))


class Down(nn.Module):
    """Also returns where the maxima were, as a mask: TensorRT has no pooling indices."""

    def __init__(self, cin: int, cout: int) -> None:
        super().__init__()
        self.cin, self.cout, mid = cin, cout, cout // 4
        self.branch = nn.Sequential(
            prelu_bn(nn.Conv2d(cin, mid, 2, 2, bias=False)),
            prelu_bn(nn.Conv2d(mid, mid, 3, 1, 1, bias=False)),
            expand(mid, cout),
        )
        self.act = nn.PReLU(cout)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pooled, y = F.max_pool2d(x, 2), self.branch(x)
        # No booleans and no slices of channels, for each of which TensorRT would leave its fast layout.
        maxima = (x - F.interpolate(pooled, scale_factor=2.0)).detach().sign() + 1
        return self.act(y + widen(pooled, self.cin, self.cout)), maxima


class Up(nn.Module):
    def __init__(self, cin: int, cout: int) -> None:
        super().__init__()
        mid = cin // 4
        self.shortcut = expand(cin, cout)
        self.branch = nn.Sequential(
            prelu_bn(nn.Conv2d(cin, mid, 1, bias=False)),
            prelu_bn(nn.ConvTranspose2d(mid, mid, 2, 2, bias=False)),
            expand(mid, cout),
        )
        self.act = nn.PReLU(cout)

    def forward(self, x: Tensor, maxima: Tensor) -> Tensor:
        unpooled = F.interpolate(self.shortcut(x), scale_factor=2.0)
        return self.act(unpooled * maxima.to(unpooled.dtype) + self.branch(x))


class ENet(nn.Module):
    """Takes normalised RGB whose sides are multiples of 8. Returns logits at stride 2, and features at stride 8."""

    FEATURES = 128

    def __init__(self, classes: int) -> None:
        super().__init__()
        dilations = (1, 2, 0, 4, 1, 8, 0, 16)
        self.initial = nn.Conv2d(3, 13, 3, 2, 1, bias=False)
        self.initial_act = nn.Sequential(nn.BatchNorm2d(16), nn.PReLU(16))
        self.down1, self.stage1 = Down(16, 64), nn.Sequential(*(Bottleneck(64) for _ in range(4)))
        self.down2, self.stage23 = Down(64, 128), nn.Sequential(*(Bottleneck(128, d) for d in dilations * 2))
        self.up4, self.stage4 = Up(128, 64), nn.Sequential(Bottleneck(64), Bottleneck(64))
        self.up5, self.stage5 = Up(64, 16), Bottleneck(16)
        self.classify = nn.ConvTranspose2d(16, classes, 2, 2)

    def forward(self, x: Tensor, head: nn.Module | None = None) -> tuple[Tensor, ...]:
        """The cues of any `head` come last."""
        logits, features = self.parse(x)
        return (logits, features[-1]) if head is None else (logits, features[-1], head(features))

    def parse(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the encoder's features at strides 2, 4 and 8."""
        first = self.initial_act(self._initial_block(x))
        x, maxima1 = self.down1(first)
        fine = self.stage1(x)
        x, maxima2 = self.down2(fine)
        features = self.stage23(x)
        x = self.stage4(self.up4(features, maxima2))
        x = self.stage5(self.up5(x, maxima1))
        # The last layer would give four pixels for each. Their mean scores as well, and is a quarter of the bytes.
        kernel = self.classify.weight.mean((2, 3), keepdim=True).transpose(0, 1)
        return F.conv2d(x, kernel, self.classify.bias), [first, fine, features]

    def _initial_block(self, x: Tensor) -> Tensor:
        """13 learned channels, and the 3 colours' maxima."""
        kernel = self.initial.weight
        learned = F.conv2d(x, torch.cat([kernel, 0 * kernel[:3]]), stride=2, padding=1)
        return learned + widen(F.max_pool2d(x, 2), 3, 16, first=13)
