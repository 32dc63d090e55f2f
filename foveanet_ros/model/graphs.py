"""FoveaNet's graphs, as the functions that they are exported from, and the modes that join them."""

from functools import partial

from foveanet_ros.layout import Layout
from foveanet_ros.model import fovea, pixels
from foveanet_ros.model.detector import best_boxes
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.model.source import GraphSource
from foveanet_ros.pipeline import CANDIDATE, Pipeline, Step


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


def modes(network: FoveaNet) -> dict[str, Pipeline]:
    """The most accurate first. `foveanet export` writes them into the manifest, and only there are they read."""
    look = (
        Step("prepare", ("frame",), ("picture", "image")),
        Step("pen", ("image",), ("heat",)),
        Step("locate", ("heat", "visible", "anchor"), ("window",)),
    )
    decide = (
        Step("locate", ("heat", "visible", "prior"), (CANDIDATE,)),
        Step("mask", ("scores", "ego"), ("mask",)),
        Step("confidence", ("scores",), ("confidence",)),
        Step("mask", ("refined_scores", "ego"), ("refined",)),
        Step("mask", ("plain_scores", "ego"), ("plain_refined",)),
    )
    accurate = (
        *look,
        Step("zoom", ("picture", "window"), ("zoomed",)),
        Step("fovea", ("zoomed",), ("fovea_logits",)),
        Step("coarse", ("image",), ("coarse_logits", "features"), lane=1),
        Step("fuse", ("coarse_logits", "fovea_logits", "window"), ("scores",)),
        Step("detector", ("features",), ("box_logits", "box_sides"), lane=1),
        Step("boxes", ("box_logits", "box_sides", "visible"), ("boxes",), lane=1),
        Step("perspective_crf", ("scores", "image", "visible", "features", "heat", "boxes"), ("refined_scores",)),
        Step("plain_crf_accurate", ("scores", "image", "visible"), ("plain_scores",)),
        Step("perspective_crf", ("scores", "image", "visible", "features", "depth", "boxes"), ("depth_scores",)),
        *decide,
        Step("mask", ("coarse_logits", "ego"), ("coarse_mask",)),
        Step("mask", ("depth_scores", "ego"), ("depth_refined",)),
    )
    fast = (
        *look,
        Step("enet", ("image",), ("scores", "features"), lane=1),
        Step("hierarchy", ("scores", "image", "visible", "features"), ("refined_scores",)),
        Step("plain_crf_fast", ("scores", "image", "visible"), ("plain_scores",)),
        *decide,
    )
    return {"accurate": Pipeline.of(accurate), "fast": Pipeline.of(fast)}
