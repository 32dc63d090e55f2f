"""A graph before it is exported: a PyTorch function."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from foveanet_ros import geometry
from foveanet_ros.fovea_tracker import FoveaTracker
from foveanet_ros.layout import Layout
from foveanet_ros.pipeline import Step


class GraphSource(NamedTuple):
    """`sizes` gives each output's height and width: a pattern over `Layout`'s fields and the inputs' sizes."""

    function: Callable[..., Any]
    sizes: tuple[str | None, ...]
    is_network: bool = False  # Only networks run in half precision. Coordinates need more digits.


def host_tensors(layout: Layout) -> dict[str, Tensor]:
    """What a new stream without an ego mask supplies beside the frame."""
    arrays = geometry.ego_tensors(None, layout) | FoveaTracker().anchors()
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def run_steps(
    steps: Iterable[Step],
    graphs: Mapping[str, GraphSource],
    given: Mapping[str, Tensor],
    network_type: torch.dtype = torch.float32,
) -> dict[str, Tensor]:
    """The `given` tensors, and all that the steps write."""
    known = dict(given)
    for step in steps:
        graph, inputs = graphs[step.graph], [known[name] for name in step.inputs]
        if graph.is_network:
            inputs = [x.to(network_type, memory_format=torch.channels_last) for x in inputs]
        outputs = graph.function(*inputs)
        for name, x in zip(step.outputs, outputs if isinstance(outputs, tuple) else [outputs], strict=True):
            known[name] = x.float() if graph.is_network else x
    return known
