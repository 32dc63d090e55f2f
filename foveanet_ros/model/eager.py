"""The pipeline in plain PyTorch: the reference for the exported graphs, and the benchmark's peer."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from foveanet_ros import geometry
from foveanet_ros.layout import Layout
from foveanet_ros.model.graphs import graphs
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.pipeline import STEPS, steps_for
from foveanet_ros.settings import Mode


class EagerPipeline(nn.Module):
    """From a uint8 RGB frame of shape (height, width, 3) to its uint8 mask.

    With `half`, the networks run in that type, as they do in the runtimes. That converts `network`'s weights.
    """

    def __init__(
        self, network: FoveaNet, layout: Layout, mode: Mode, refine: bool = True, half: torch.dtype | None = None
    ) -> None:
        super().__init__()
        self.network, self.mode, self.target = network, mode, "refined" if refine else "mask"
        self.graphs, self.network_type = graphs(network, layout), half or torch.float32
        for part in (network.fcn, network.enet, network.pen, network.detector):
            part.to(self.network_type)
        supplied = geometry.ego_tensors(None, layout) | {"anchor": geometry.anchor(layout)}
        for name, array in supplied.items():
            self.register_buffer(name, torch.from_numpy(array))

    def forward(self, frame: Tensor) -> Tensor:
        return self.tensors(frame, [self.target])[self.target][0, 0]

    def tensors(self, frame: Tensor, wanted: Collection[str]) -> dict[str, Tensor]:
        """`wanted`, and every tensor on the way there."""
        known = dict(self.named_buffers(recurse=False), frame=frame.reshape(1, *frame.shape[-3:]))
        for step in steps_for(wanted, STEPS[self.mode]):
            graph, inputs = self.graphs[step.graph], [known[name] for name in step.inputs]
            if graph.is_network:
                inputs = [x.to(self.network_type, memory_format=torch.channels_last) for x in inputs]
            outputs = graph.function(*inputs)
            for name, x in zip(step.outputs, outputs if isinstance(outputs, tuple) else [outputs], strict=True):
                known[name] = x.float() if graph.is_network else x
        return known
