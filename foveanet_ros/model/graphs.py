"""Every graph of a model folder, as the function it is exported from."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from foveanet_ros.layout import Layout
from foveanet_ros.model import fovea, pixels
from foveanet_ros.model.detector import best_boxes
from foveanet_ros.model.network import FoveaNet


class GraphSource(NamedTuple):
    """`sizes` gives each output's height and width: a pattern over `Layout`'s fields and the inputs' sizes."""

    function: Callable[..., Any]
    sizes: tuple[str | None, ...]
    is_network: bool = False  # Only networks run in half precision. Coordinates need more digits.


def graphs(network: FoveaNet, layout: Layout) -> dict[str, GraphSource]:
    fcn, refiners = network.fcn, network.refiners
    return {
        "prepare": GraphSource(partial(pixels.prepare, manifest=network.manifest, layout=layout), ("camera_{}", "{}")),
        "pen": GraphSource(partial(network.pen, shared_trunk=fcn.trunk), ("{}/8",), is_network=True),
        "locate": GraphSource(partial(fovea.locate, layout=layout), (None,)),
        "zoom": GraphSource(partial(fovea.zoom, layout=layout), ("{}",)),
        "coarse": GraphSource(fcn.parse_frame, ("{}/4", "{}/8"), is_network=True),
        "fovea": GraphSource(fcn.parse_fovea, ("{}/4",), is_network=True),
        "fuse": GraphSource(partial(fovea.fuse, layout=layout), ("{}/2",)),
        "enet": GraphSource(network.enet, ("{}", "{}/8"), is_network=True),
        "detector": GraphSource(network.detector, ("{}/8", "{}/8"), is_network=True),
        "boxes": GraphSource(lambda logits, sides, visible: best_boxes(logits + 30 * (visible - 1), sides), (None,)),
        "perspective_crf": GraphSource(refiners.perspective, ("scores_{}",)),
        "hierarchy": GraphSource(refiners.hierarchy, ("scores_{}",)),
        "plain_crf_accurate": GraphSource(refiners.plain_accurate, ("scores_{}",)),
        "plain_crf_fast": GraphSource(refiners.plain_fast, ("scores_{}",)),
        "mask": GraphSource(partial(pixels.mask, layout=layout), ("camera_{}",)),
        "confidence": GraphSource(partial(pixels.confidence, layout=layout), ("camera_{}",)),
    }
