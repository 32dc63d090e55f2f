"""Every graph of a model folder, as the function it is exported from."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from foveanet_ros.layout import Layout
from foveanet_ros.model import ends, fovea
from foveanet_ros.model.detector import best_boxes
from foveanet_ros.model.network import FoveaNet


class Graph(NamedTuple):
    """`sizes` gives each output's height and width: a pattern over `Layout`'s fields and the inputs' sizes."""

    function: Callable[..., Any]
    sizes: tuple[str | None, ...]
    is_network: bool = False  # Only networks run in half precision. Coordinates need more digits.


def graphs(network: FoveaNet, layout: Layout) -> dict[str, Graph]:
    fcn, refiners = network.fcn, network.refiners
    return {
        "prepare": Graph(partial(ends.prepare, manifest=network.manifest, layout=layout), ("camera_{}", "{}")),
        "pen": Graph(partial(network.pen, shared_trunk=fcn.trunk), ("{}/8",), is_network=True),
        "locate": Graph(partial(fovea.locate, layout=layout), (None,)),
        "zoom": Graph(partial(fovea.zoom, layout=layout), ("{}",)),
        "coarse": Graph(fcn.parse_frame, ("{}/4", "{}/8"), is_network=True),
        "fovea": Graph(fcn.parse_fovea, ("{}/4",), is_network=True),
        "fuse": Graph(partial(fovea.fuse, layout=layout), ("{}/2",)),
        "enet": Graph(network.enet, ("{}", "{}/8"), is_network=True),
        "detector": Graph(network.detector, ("{}/8", "{}/8"), is_network=True),
        "boxes": Graph(lambda logits, sides, visible: best_boxes(logits + 30 * (visible - 1), sides), (None,)),
        "perspective_crf": Graph(refiners.perspective, ("scores_{}",)),
        "hierarchy": Graph(refiners.hierarchy, ("scores_{}",)),
        "plain_crf_accurate": Graph(refiners.plain_accurate, ("scores_{}",)),
        "plain_crf_fast": Graph(refiners.plain_fast, ("scores_{}",)),
        "mask": Graph(partial(ends.mask, layout=layout), ("camera_{}",)),
        "confidence": Graph(partial(ends.confidence, layout=layout), ("camera_{}",)),
    }
