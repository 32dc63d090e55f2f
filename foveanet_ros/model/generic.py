"""The steps around an imported network. They have no weights, and need nothing of it but its class scores."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from foveanet_ros.layout import CELL, Layout
from foveanet_ros.manifest import SUPERPIXEL, Manifest
from foveanet_ros.model import fovea, pixels
from foveanet_ros.model.layers import finite, resize
from foveanet_ros.model.mean_field import DenseCRFs
from foveanet_ros.model.refiners import ThinClassGuard, reduce_scores
from foveanet_ros.model.source import GraphSource
from foveanet_ros.pipeline import CANDIDATE, Pipeline, Step

NETWORK = "network"  # The user's graph: the working image in, logits out.
DETAIL_CELLS = 3
SMALL_CLASS_WEIGHT = 4.0


def detail(scores: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    """Stands in for PEN's heatmap. Far away, things are small, so many classes meet within a few cells."""
    probability = finite(resize(scores, (layout.height // CELL, layout.width // CELL))).softmax(1)
    nearby = F.avg_pool2d(probability, DETAIL_CELLS, 1, DETAIL_CELLS // 2, count_include_pad=False)
    weights = [SMALL_CLASS_WEIGHT if kind.thin or kind.road_user else 1.0 for kind in manifest.classes]
    return (torch.tensor(weights)[:, None, None] * nearby * (1 - nearby)).sum(1, keepdim=True)


class ColourCRF(nn.Module):
    """A dense CRF over colour and position alone, with fixed settings. It spares thin classes."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.crf = DenseCRFs(1, len(manifest.classes), per_pair=False)
        self.guard = ThinClassGuard([kind.thin for kind in manifest.classes])

    def forward(self, scores: Tensor, image: Tensor, visible: Tensor, layout: Layout, stride: int) -> Tensor:
        """The refined scores at `stride`."""
        rows, columns = layout.height // CELL, layout.width // CELL
        right, below = _to_whole_superpixels(layout.width), _to_whole_superpixels(layout.height)

        def padded(x: Tensor, its_stride: int) -> Tensor:
            return F.pad(x, (0, right // its_stride, 0, below // its_stride))

        reduced = padded(resize(scores, (rows, columns)), CELL)
        logits, superpixels = reduce_scores(reduced, padded(image, 1), padded(visible, CELL))
        change = self.guard(logits, -self.crf(logits, superpixels))[:, :, :rows, :columns]
        size = layout.height // stride, layout.width // stride
        return finite(resize(scores, size)) + resize(change, size)


def _to_whole_superpixels(side: int) -> int:
    return (side + SUPERPIXEL - 1) // SUPERPIXEL * SUPERPIXEL - side


def graphs(manifest: Manifest, crf: ColourCRF, stride: int, layout: Layout) -> dict[str, GraphSource]:
    """`stride` is that of the network's logits. The network itself is a stand-in of the right shape."""
    fine = min(stride, 2)  # The fovea and the CRF add detail.

    def network(image: Tensor) -> Tensor:
        return F.avg_pool2d(image[:, :1], stride).expand(-1, len(manifest.classes), -1, -1)

    return {
        "prepare": GraphSource(partial(pixels.prepare, manifest=manifest, layout=layout), ("{}",)),
        NETWORK: GraphSource(network, (f"{{}}/{stride}",)),
        "detail": GraphSource(partial(detail, manifest=manifest, layout=layout), (f"{{}}/{CELL}",)),
        "locate": GraphSource(partial(fovea.locate, layout=layout), (None,)),
        "zoom": GraphSource(partial(pixels.zoom, manifest=manifest, layout=layout), ("{}",)),
        "fuse": GraphSource(partial(fovea.fuse, layout=layout, stride=fine), (f"{{}}/{fine}",)),
        "crf": GraphSource(partial(crf, layout=layout, stride=fine), (f"{{}}/{fine}",)),
        "mask": GraphSource(partial(pixels.mask, layout=layout, stride=fine), ("camera_{}",)),
        # Slower, but the network's own even where three classes meet.
        "exact_mask": GraphSource(partial(pixels.mask, layout=layout, stride=1), ("camera_{}",)),
        "confidence": GraphSource(partial(pixels.confidence, layout=layout, stride=fine), ("camera_{}",)),
    }


def modes(has_confidence: bool) -> dict[str, Pipeline]:
    """`fast` is one pass. `accurate` adds a pass on the fovea."""

    def first_pass(logits: str) -> list[Step]:
        return [
            Step("prepare", ("frame",), ("image",)),
            Step(NETWORK, ("image",), (logits,)),
            Step("detail", (logits,), ("detail",)),
            Step("locate", ("detail", "visible", "anchor"), ("window",)),
            Step("locate", ("detail", "visible", "prior"), (CANDIDATE,)),
        ]

    second_pass = [
        Step("zoom", ("frame", "window"), ("zoomed",)),
        Step(NETWORK, ("zoomed",), ("fovea_logits",)),
        Step("fuse", ("coarse_logits", "fovea_logits", "window"), ("scores",)),
    ]
    refine = [
        Step("crf", ("scores", "image", "visible"), ("refined_scores",)),
        Step("mask", ("refined_scores", "ego"), ("refined",)),
    ]
    if has_confidence:
        refine.append(Step("confidence", ("scores",), ("confidence",)))
    steps = {
        "accurate": [*first_pass("coarse_logits"), *second_pass, Step("mask", ("scores", "ego"), ("mask",)), *refine],
        "fast": [*first_pass("scores"), Step("exact_mask", ("scores", "ego"), ("mask",)), *refine],
    }
    return {mode: Pipeline.of(own, fovea_from_calibration=True) for mode, own in steps.items()}
