"""Measures what each layer is fed, which INT8 needs to know."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn

from foveanet_ros.frame import Pixels
from foveanet_ros.layout import Layout
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.sample import render

QUANTILE = 0.7  # Of the frames' extremes. The few values beyond it matter less than finer steps for all the others.
NARROW_LINEAR_LAYERS = "qkv", "proj", "fc1"  # The transformer's `fc2` is fed values that eight bits cannot span.
RENDERED_FRAMES = 4
HEADROOM = 1.3  # Real streets excite a network more than rendered ones.


@torch.no_grad()
def input_ranges(network: FoveaNet, pictures: Iterable[Pixels], with_transformer: bool = True) -> dict[str, Tensor]:
    """By name: a convolution's lowest and highest input, or each input channel's largest size for a linear layer.

    They cover the accurate mode's networks, and the transformer. ENet's thin layers gain nothing from INT8.
    """
    transformer = network.transformer() if with_transformer and network.context_head else None
    extremes: dict[str, list[Tensor]] = defaultdict(list)

    def record(name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
        (x,) = inputs
        extremes[name].append(torch.stack(x.aminmax()) if isinstance(layer, nn.Conv2d) else x.abs().amax((0, 1)))

    layers = {name: layer for name, layer in network.named_modules() if _takes_int8(name, layer)}
    hooks = [layer.register_forward_pre_hook(partial(record, name)) for name, layer in layers.items()]
    for picture in pictures:
        layout = Layout.fit(picture.shape[1], picture.shape[0], network.manifest.working_sizes)
        tensors = EagerPipeline(network, layout, "accurate").tensors(torch.tensor(picture), ["scores", "boxes"])
        if transformer:
            transformer(tensors["image"])
    for hook in hooks:
        hook.remove()
    return {name: _usual(torch.stack(found)) for name, found in extremes.items()}


def rendered_ranges(network: FoveaNet) -> dict[str, Tensor]:
    """For a model that was never calibrated."""
    width, height = network.manifest.working_sizes[0]
    pictures = (render(40 * index, width, height).image for index in range(RENDERED_FRAMES))
    return {name: HEADROOM * found for name, found in input_ranges(network, pictures, with_transformer=False).items()}


def _takes_int8(name: str, layer: nn.Module) -> bool:
    if name.startswith("downloaded."):
        return isinstance(layer, nn.Linear) and name.endswith(NARROW_LINEAR_LAYERS)
    return isinstance(layer, nn.Conv2d) and not name.startswith("adapters.")


def _usual(extremes: Tensor) -> Tensor:
    return extremes.abs().quantile(QUANTILE, 0) * extremes.sum(0).sign()
