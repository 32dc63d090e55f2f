"""FoveaNet's graphs, as the functions that they are exported from."""

from functools import partial
from typing import Any

from torch import Tensor

from foveanet_ros.layout import Layout
from foveanet_ros.model import context, fovea, obstacles, pixels
from foveanet_ros.model.detector import best_boxes
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.model.source import GraphSource


def graphs(network: FoveaNet, layout: Layout) -> dict[str, GraphSource]:
    """The modes choose among them. What a head adds to a graph takes that graph's place."""
    return _paper_graphs(network, layout) | _head_graphs(network, layout) | _adapter_graphs(network)


def _paper_graphs(network: FoveaNet, layout: Layout) -> dict[str, GraphSource]:
    fcn, refiners = network.fcn, network.refiners
    return {
        "prepare": GraphSource(partial(pixels.prepare, manifest=network.manifest, layout=layout), ("{}",)),
        "pen": GraphSource(partial(network.pen, shared_trunk=fcn.trunk), ("{}/8",), is_network=True),
        "locate": GraphSource(partial(fovea.locate, layout=layout), (None,)),
        "zoom": GraphSource(partial(pixels.zoom, manifest=network.manifest, layout=layout), ("{}",)),
        "coarse": GraphSource(fcn.parse_frame, ("{}/4", "{}/8"), is_network=True),
        "fovea": GraphSource(fcn.parse_fovea, ("{}/4",), is_network=True),
        "fuse": GraphSource(partial(fovea.fuse, layout=layout), ("{}/2",)),
        "enet": GraphSource(network.enet, ("{}/2", "{}/8"), is_network=True),
        "detector": GraphSource(network.detector, ("{}/8", "{}/8"), is_network=True),
        "boxes": GraphSource(lambda logits, sides, visible: best_boxes(logits + 30 * (visible - 1), sides), (None,)),
        "perspective_crf": GraphSource(refiners.perspective, ("scores_{}",)),
        "hierarchy": GraphSource(refiners.hierarchy, ("scores_{}",)),
        "plain_crf_accurate": GraphSource(refiners.plain_accurate, ("scores_{}",)),
        "plain_crf_fast": GraphSource(refiners.plain_fast, ("scores_{}",)),
        "mask": GraphSource(partial(pixels.mask, layout=layout), ("camera_{}",)),
        "confidence": GraphSource(partial(pixels.confidence, layout=layout), ("camera_{}",)),
    }


def _head_graphs(network: FoveaNet, layout: Layout) -> dict[str, GraphSource]:
    fcn, manifest = network.fcn, network.manifest
    setting: dict[str, Any] = {"manifest": manifest, "layout": layout}
    sources: dict[str, GraphSource] = {}
    if head := network.fcn_head:
        sources |= {
            "coarse": GraphSource(partial(fcn.parse_frame, head=head), ("{}/4", "{}/8", "{}/2"), is_network=True),
            "fovea": GraphSource(partial(fcn.parse_fovea_with_cues, head=head), ("{}/4", "{}/2"), is_network=True),
            "enet": GraphSource(partial(_enet_with_cues, network), ("{}/2", "{}/8", "{}/2"), is_network=True),
            "fuse": GraphSource(partial(obstacles.fuse_with_cues, **setting), ("{}/2", "{}/2")),
            "markings": GraphSource(partial(pixels.markings, layout=layout), ("camera_{}",)),
        }
    if "obstacles" in manifest.heads:
        sources |= {
            "mask": GraphSource(partial(pixels.mask_with_obstacles, **setting), ("camera_{}",)),
            "baseline_mask": GraphSource(partial(pixels.mask_without_obstacles, **setting), ("camera_{}",)),
            "confidence": GraphSource(partial(pixels.confidence_with_obstacles, **setting), ("camera_{}",)),
        }
        for mode, caution in obstacles.CAUTION.items():
            find = partial(obstacles.obstacle_logit, caution=caution, **setting)
            sources[f"obstacles_{mode}"] = GraphSource(find, ("{}/2",))
    if network.context_head:
        sources |= {
            "context": GraphSource(
                lambda image: _context_with_tokens(network, image)[0], (f"{{}}/{context.STRIDE}",), is_network=True
            ),
            "add_context": GraphSource(partial(context.add_to_scores, manifest=manifest), ("{}/2",)),
        }
    return sources


def _adapter_graphs(network: FoveaNet) -> dict[str, GraphSource]:
    if network.adapters is None:
        return {}
    sources = {
        f"adapt_{name}": GraphSource(adapter, (f"before_{name}_{{}}",)) for name, adapter in network.adapters.items()
    }
    if network.context_head:
        sizes = f"{{}}/{context.STRIDE}", f"{{}}/{context.TOKEN}"
        sources["context"] = GraphSource(partial(_context_with_tokens, network), sizes, is_network=True)
    return sources


def _context_with_tokens(network: FoveaNet, image: Tensor) -> tuple[Tensor, Tensor]:
    assert network.context_head
    tokens, half_size_image = context.head_inputs(network.transformer(), image)
    return network.context_head(tokens, half_size_image), tokens


def _enet_with_cues(network: FoveaNet, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    scores, features, cues = network.enet(image, network.enet_head)
    return obstacles.favour_ground(scores, cues, network.manifest), features, cues
