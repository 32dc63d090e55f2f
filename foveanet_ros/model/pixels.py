"""Camera bytes to the networks' input, and class scores to the camera's mask."""

import torch
import torch.nn.functional as F
from torch import Tensor

from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.layers import finite, resize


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
    best = _argmax(resize(_content(scores, layout), (layout.decided_height, layout.decided_width)))
    return torch.maximum(F.interpolate(best, ego.shape[2:]), ego.float()).byte()


def confidence(scores: Tensor, layout: Layout) -> Tensor:
    probability = finite(_content(scores, layout)).softmax(1).amax(1, keepdim=True)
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
