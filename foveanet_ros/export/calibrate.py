"""Measures what each convolution is fed, which INT8 needs to know."""

import torch
from torch import Tensor, nn

from foveanet_ros.layout import Layout
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.sample import render

FRAMES = 4
HEADROOM = 1.3  # Real streets excite a network more than rendered ones, and clipping costs more than coarse steps.


@torch.no_grad()
def input_ranges(network: FoveaNet) -> dict[int, tuple[float, float]]:
    """By the `id` of each kernel, for the accurate mode's networks. ENet's thin layers gain nothing from INT8."""
    ranges: dict[int, tuple[float, float]] = {}

    def record(conv: nn.Module, inputs: tuple[Tensor]) -> None:
        kernel = id(conv.weight)
        low, high = ranges.get(kernel, (0.0, 0.0))
        ranges[kernel] = min(low, HEADROOM * inputs[0].min().item()), max(high, HEADROOM * inputs[0].max().item())

    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    hooks = [conv.register_forward_pre_hook(record) for conv in convolutions]
    width, height = network.manifest.working_sizes[0]
    pipeline = EagerPipeline(network, Layout.fit(width, height, [(width, height)]), "accurate")
    for index in range(FRAMES):
        pipeline.tensors(torch.from_numpy(render(40 * index, width, height).image), ["scores", "boxes"])
    for hook in hooks:
        hook.remove()
    return ranges
