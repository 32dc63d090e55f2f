"""Makes a batch look as if other cameras had taken it, of other scenes. All on the training device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def vary(rgb: Tensor, share: float) -> Tensor:
    """Changes the sharpness, colour, exposure and noise of a share of the images, whose values run from 0 to 1."""

    def uniform(low: float, high: float, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(len(rgb), channels, 1, 1, device=rgb.device)

    x = torch.lerp(rgb, F.avg_pool2d(rgb, 3, 1, 1, count_include_pad=False), uniform(-0.8, 1.6).clamp(max=1))
    x = torch.lerp(x.mean(1, keepdim=True), x, uniform(0.4, 1.6) * (uniform(0, 1) > 0.05))
    x = torch.lerp(x.mean((1, 2, 3), keepdim=True), x, uniform(0.7, 1.3))
    x = (x * uniform(0.65, 1.45) * uniform(0.88, 1.12, 3)).clamp(1e-4, 1) ** uniform(-0.45, 0.35).exp()
    dusk = x ** uniform(1.2, 2.0) * uniform(0.4, 0.9)  # Exposed for the sky, so the street sinks into the dark.
    x = torch.where(uniform(0, 1) < 0.12, dusk, x)
    x = (x + torch.randn_like(x) * uniform(-0.03, 0.02).relu()).clamp(0, 1)
    return torch.where(uniform(0, 1) < share, x, rgb)


def mix(crops: Tensor, featured: Tensor, share: Tensor) -> Tensor:
    """Pastes into a share of the crops a piece of the next: a band of it, or all its pixels of one class.

    Out of their usual surroundings, things must be known by their own looks. `crops` has the label as its fourth
    plane, and `featured` gives each crop's class in the same terms.
    """
    donors, featured = crops.roll(1, 0), featured.roll(1, 0).view(-1, 1, 1, 1)
    chosen, by_class, start, width = torch.rand(4, len(crops), 1, 1, 1, device=crops.device)
    across = torch.linspace(0, 1, crops.shape[-1], device=crops.device)
    band = (across - start).abs() < 0.1 + 0.25 * width  # From top to bottom, so that the sky stays above the road.
    pasted = torch.where((featured > 0) & (by_class < 0.7), donors[:, 3:4] == featured, band)
    return torch.where(pasted & (chosen < share), donors, crops)
