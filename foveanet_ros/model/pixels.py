"""Camera bytes to the networks' input, and class scores to the camera's mask."""

import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.heads import ABSENT, MARKING
from foveanet_ros.model.layers import finite, resize

SURE = 3.0  # The logit from which an obstacle displaces any class.
MARKING_BIAS = 1.0  # Set on val, where the heads call too little paint.


def prepare(frame: Tensor, manifest: Manifest, layout: Layout) -> tuple[Tensor, Tensor]:
    """The normalised frame: at the camera's size, and fitted to the working size."""
    mean, deviation = (
        255 * torch.cat([torch.full((1, 1, 1), value, device=frame.device) for value in values])
        for values in (manifest.mean, manifest.deviation)
    )
    picture = frame.float().permute(0, 3, 1, 2) * (1 / deviation) + -mean / deviation
    height, width = layout.content_height, layout.content_width
    image = resize(resize(picture, (height * layout.oversampling, width * layout.oversampling)), (height, width))
    return picture, F.pad(image, (0, layout.width - width, 0, layout.height - height))


def mask(scores: Tensor, ego: Tensor, layout: Layout) -> Tensor:
    """Class ids at the camera's size. `ego` is 255 on the car's own body, and 0 elsewhere."""
    return _to_camera(_argmax(_decided(scores, layout)), ego)


def mask_without_obstacles(scores: Tensor, ego: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    """For a baseline of a model that has obstacles."""
    return _to_camera(_best_class(_decided(scores, layout), manifest), ego)


def mask_with_obstacles(scores: Tensor, ego: Tensor, obstacles: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    """Obstacles go on last, so no refiner can smooth them away."""
    best = _best_class(_decided(scores, layout), manifest)
    is_obstacle = _lead(_decided(obstacles, layout), best, manifest) > 0
    return _to_camera(torch.where(is_obstacle, float(len(manifest.network_classes)), best), ego)


def confidence(scores: Tensor, layout: Layout) -> Tensor:
    return _to_bytes(_best_probability(_content(scores, layout)), layout)


def confidence_with_obstacles(scores: Tensor, obstacles: Tensor, manifest: Manifest, layout: Layout) -> Tensor:
    scores = _content(scores, layout)
    best = _best_class(scores, manifest)
    obstacle = _lead(resize(_content(obstacles, layout), scores.shape[2:]), best, manifest).sigmoid()
    return _to_bytes(torch.where(obstacle > 0.5, obstacle, (1 - obstacle) * _best_probability(scores)), layout)


def markings(cues: Tensor, ego: Tensor, layout: Layout) -> Tensor:
    """The probability of paint, times 255. There is none on the car's own body."""
    logit = _content(cues[:, MARKING : MARKING + 1], layout)
    logit = resize(finite(logit, ABSENT) + MARKING_BIAS, ego.shape[2:])
    return (logit.sigmoid() * (255 - ego.float()) + 0.49).floor().byte()


def _lead(obstacles: Tensor, best: Tensor, manifest: Manifest) -> Tensor:
    """An obstacle's logit against the best class. It must be sure to displace any but the ground and signs.

    A sign is the networks' guess for anything boxy and bright, such as a crate.
    """
    signs = [class_id for class_id, kind in enumerate(manifest.classes) if kind.name == "sign"]
    lead = obstacles - SURE
    if manifest.added_classes:  # The head still finds a cone unknown when the user has taught its name.
        lead = torch.where(best > len(manifest.network_classes), ABSENT, lead)
    for class_id in manifest.ground + signs:
        lead = torch.where((best - class_id).abs() < 0.5, obstacles, lead)
    return lead


def _best_class(scores: Tensor, manifest: Manifest) -> Tensor:
    """The obstacle class has no score, and keeps its id when classes are added after it."""
    best = _argmax(scores)
    if manifest.added_classes:
        best = torch.where(best > len(manifest.network_classes) - 0.5, best + 1, best)
    return best


def _best_probability(scores: Tensor) -> Tensor:
    return finite(scores).softmax(1).amax(1, keepdim=True)


def _decided(scores: Tensor, layout: Layout) -> Tensor:
    return resize(_content(scores, layout), (layout.decided_height, layout.decided_width))


def _to_camera(best: Tensor, ego: Tensor) -> Tensor:
    return torch.maximum(F.interpolate(best, ego.shape[2:]), ego.float()).byte()


def _to_bytes(probability: Tensor, layout: Layout) -> Tensor:
    return (resize(probability, (layout.camera_height, layout.camera_width)) * 255 + 0.49).floor().byte()


def _argmax(scores: Tensor) -> Tensor:
    """Exported as comparisons, which TensorRT fuses into one pass: several times faster than its ArgMax."""
    if not torch.onnx.is_in_onnx_export():
        return scores.max(1, keepdim=True).indices.float()
    top, *others = scores.split(1, 1)
    best = torch.zeros_like(top)
    for class_id, score in enumerate(others, 1):
        best, top = torch.where(score > top, float(class_id), best), torch.maximum(top, score)
    return best


def _content(scores: Tensor, layout: Layout) -> Tensor:
    stride = layout.height // scores.shape[2]
    return scores[:, :, : layout.content_height // stride, : layout.content_width // stride]
