"""The pipeline in plain PyTorch: the reference for the exported graphs, and the benchmark's peer."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from foveanet_ros.layout import Layout
from foveanet_ros.model.graphs import graphs
from foveanet_ros.model.modes import modes
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.model.source import host_tensors, run_steps
from foveanet_ros.pipeline import phases_for


class EagerPipeline(nn.Module):
    """From a uint8 RGB frame of shape (height, width, 3) to its uint8 mask.

    With `half`, the networks run in that type, as they do in the runtimes. That converts `network`'s weights.
    """

    def __init__(
        self, network: FoveaNet, layout: Layout, mode: str, refine: bool = True, half: torch.dtype | None = None
    ) -> None:
        super().__init__()
        self.network = network
        pipeline = modes(network.manifest)[mode]
        self.graphs, self.steps = graphs(network, layout), pipeline.steps
        self.held = pipeline.held
        self._last: dict[str, Tensor] = {}
        self.target = "refined" if refine else "mask"
        self.network_type = half or torch.float32
        if pipeline.downloads:
            network.transformer()
        for part in network.children():
            if part not in (network.refiners, network.adapters):
                part.to(self.network_type)
        for name, tensor in host_tensors(layout).items():
            self.register_buffer(name, tensor)

    def forward(self, frame: Tensor, looks: bool = True) -> Tensor:
        """Unless it `looks`, the held tensors are an earlier frame's, as in a stream."""
        tensors = self.tensors(frame, [self.target], {} if looks else self._last)
        self._last = {name: tensors[name] for name in self.held if name in tensors}
        return tensors[self.target][0, 0]

    def tensors(self, frame: Tensor, wanted: Collection[str], known: Mapping[str, Tensor] = {}) -> dict[str, Tensor]:
        """`wanted`, and every tensor on the way there."""
        given = dict(self.named_buffers(recurse=False), frame=frame.reshape(1, *frame.shape[-3:]), **known)
        (steps,) = phases_for([wanted], self.steps, known)
        return run_steps(steps, self.graphs, given, self.network_type)
