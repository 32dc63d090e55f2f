"""Camera bytes to the networks' input, and class scores to the camera's mask."""

import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model import fovea
from foveanet_ros.model.decision import Decision
from foveanet_ros.model.heads import ABSENT, MARKING
from foveanet_ros.model.layers import finite, resize

STRIDE = 2  # At which classes are decided.
SURE = 4.0  # The logit from which an obstacle displaces any class.
BOXY = "sign", "building"  # What the networks take a crate for.
MARKING_BIAS = 1.25  # Set on val, where the heads call too little paint.


def prepare(frame: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    """The frame, normalised and fitted to the working size."""
    height, width = layout.content_height, layout.content_width
    image = resize(resize(_planes(frame), (height * layout.oversampling, width * layout.oversampling)), (height, width))
    return F.pad(_normalised(image, manifest), (0, layout.width - width, 0, layout.height - height))


def zoom(frame: Tensor, window: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    """The fovea, normalised. It is cut from the camera's own pixels."""
    return _normalised(fovea.zoom(_planes(frame), window, layout), manifest)


def mask(scores: Tensor, ego: Tensor, layout: Layout, stride: int = STRIDE) -> Tensor:
    """Class ids at the camera's size. `ego` is 255 on the car's own body, and 0 elsewhere."""
    return _to_camera(Decision.of(_content(scores, layout, stride)), ego, layout)


def mask_without_obstacles(scores: Tensor, ego: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    """For a baseline of a model that has obstacles."""
    return _to_camera(_decide(_content(scores, layout), manifest), ego, layout)


def mask_with_obstacles(scores: Tensor, ego: Tensor, obstacles: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    """Obstacles go on last, so no refiner can smooth them away."""
    decision = _decide(_content(scores, layout), manifest)
    lead = _lead(_content(obstacles, layout), decision.best, manifest)
    return _to_camera(decision.challenged(len(manifest.network_classes), lead), ego, layout)


def confidence(scores: Tensor, layout: Layout, stride: int = STRIDE) -> Tensor:
    return _to_bytes(_best_probability(_content(scores, layout, stride)), layout)


def confidence_with_obstacles(scores: Tensor, obstacles: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    scores = _content(scores, layout)
    obstacle = _lead(_content(obstacles, layout), _decide(scores, manifest).best, manifest).sigmoid()
    return _to_bytes(torch.where(obstacle > 0.5, obstacle, (1 - obstacle) * _best_probability(scores)), layout)


def markings(cues: Tensor, ego: Tensor, layout: Layout) -> Tensor:
    """The probability of paint, times 255. There is none on the car's own body."""
    logit = _content(cues[:, MARKING : MARKING + 1], layout)
    logit = resize(finite(logit, ABSENT) + MARKING_BIAS, ego.shape[2:])
    return (logit.sigmoid() * (255 - ego.float()) + 0.49).floor().byte()


def _planes(frame: Tensor) -> Tensor:
    return frame.float().permute(0, 3, 1, 2)


def _normalised(rgb: Tensor, manifest: Manifest) -> Tensor:
    mean, deviation = (
        255 * torch.cat([torch.full((1, 1, 1), value, device=rgb.device) for value in values])
        for values in (manifest.mean, manifest.deviation)
    )
    return rgb * (1 / deviation) + -mean / deviation


def _lead(obstacles: Tensor, best: Tensor, manifest: Manifest) -> Tensor:
    """An obstacle's logit against the best class. It must be sure to displace any but the ground and `BOXY` classes."""
    boxy = [class_id for class_id, kind in enumerate(manifest.classes) if kind.name in BOXY]
    lead = obstacles - SURE
    if manifest.added_classes:  # The head still finds a cone unknown when the user has taught its name.
        lead = torch.where(best > len(manifest.network_classes), ABSENT, lead)
    for class_id in manifest.ground + boxy:
        lead = torch.where((best - class_id).abs() < 0.5, obstacles, lead)
    return lead


def _decide(scores: Tensor, manifest: Manifest) -> Decision:
    """The obstacle class has no score, and keeps its id when classes are added after it."""
    best, margin = Decision.of(scores)
    if manifest.added_classes:
        best = torch.where(best > len(manifest.network_classes) - 0.5, best + 1, best)
    return Decision(best, margin)


def _best_probability(scores: Tensor) -> Tensor:
    return finite(scores).softmax(1).amax(1, keepdim=True)


def _to_camera(decision: Decision, ego: Tensor, layout: Layout) -> Tensor:
    best = decision.resized(layout.decided_height, layout.decided_width).best
    return torch.maximum(F.interpolate(best, ego.shape[2:]), ego.float()).byte()


def _to_bytes(probability: Tensor, layout: Layout) -> Tensor:
    return (resize(probability, (layout.camera_height, layout.camera_width)) * 255 + 0.49).floor().byte()


def _content(maps: Tensor, layout: Layout, stride: int = STRIDE) -> Tensor:
    """At `stride`, and without the padding."""
    maps = resize(maps, (layout.height // stride, layout.width // stride))
    return maps[:, :, : layout.content_height // stride, : layout.content_width // stride]
