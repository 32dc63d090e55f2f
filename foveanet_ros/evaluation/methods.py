"""The rows of the two papers' ablation tables, and how to get each one's mask from a stream."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import Manifest
from foveanet_ros.result import Output, Result
from foveanet_ros.settings import Settings
from foveanet_ros.stream import Stream


@dataclass(frozen=True)
class Method:
    name: str
    mode: str
    output: Output
    centred: bool = False  # The fovea stays in the middle of the frame.

    @property
    def has_fovea(self) -> bool:
        return self.output is not Output.COARSE_MASK


ABLATION = (
    Method("coarse branch", "accurate", Output.COARSE_MASK),
    Method("fixed fovea", "accurate", Output.MASK, centred=True),
    Method("PEN fovea", "accurate", Output.MASK),
    Method("PEN fovea, plain CRF", "accurate", Output.PLAIN_REFINED),
    Method("PEN fovea, depth-aware CRF", "accurate", Output.DEPTH_REFINED),
    Method("PEN fovea, perspective-aware CRF", "accurate", Output.REFINED),
    Method("ENet", "fast", Output.MASK),
    Method("ENet, plain CRF", "fast", Output.PLAIN_REFINED),
    Method("ENet, hierarchical inference", "fast", Output.REFINED),
)


def methods_of(manifest: Manifest) -> list[Method]:
    """The papers' rows that this model has, then each remaining mode's mask, raw and refined."""
    methods = list(ABLATION) if manifest.architecture else []
    named = {method.mode for method in methods}
    for mode in manifest.modes:
        if mode not in named:
            methods += [Method(mode, mode, Output.MASK), Method(f"{mode}, refined", mode, Output.REFINED)]
    modes = manifest.modes
    return [method for method in methods if method.mode in modes and method.output in modes[method.mode].outputs]


def published_method(manifest: Manifest, settings: Settings) -> Method:
    """What the node publishes last under these settings."""
    wanted = manifest.modes_for(settings.mode)[0], Output.REFINED if settings.refine else Output.MASK, False
    return next(method for method in methods_of(manifest) if (method.mode, method.output, method.centred) == wanted)


def run_methods(
    stream: Stream,
    image: Pixels,
    methods: Sequence[Method],
    depth: NDArray[np.float32] | None,
    extras: Collection[Output] = (),
) -> dict[Method, Result]:
    """Methods that differ only after the networks share one run of them."""
    results = {}
    for mode, centred in dict.fromkeys((method.mode, method.centred) for method in methods):
        sharing = [method for method in methods if (method.mode, method.centred) == (mode, centred)]
        outputs = {Output.FOVEA, *extras, *(method.output for method in sharing)}
        aim = (image.shape[1] / 2, image.shape[0] / 2) if centred else None
        stream.reset()  # Each frame is scored on its own, so the order of frames does not matter.
        result = stream.segment(
            image, outputs, mode=mode, aim=aim, depth=depth if Output.DEPTH_REFINED in outputs else None
        )
        results.update(dict.fromkeys(sharing, result))
    return results


def find_depth(folder: Path, name: str) -> Path:
    for suffix in (".npy", ".png"):
        if (path := folder / f"{name}{suffix}").is_file():
            return path
    raise DataError(f"{folder} has no depth map for {name}. Add {name}.npy or {name}.png.")


def read_depth(path: Path, shape: Sequence[int]) -> NDArray[np.float32]:
    """As a share of the greatest depth, since equation 2 takes only ratios. Holes take the nearest measured pixel."""
    try:
        depth = np.asarray(np.load(path) if path.suffix == ".npy" else Image.open(path), np.float32)
    except (OSError, ValueError, EOFError, TypeError, SyntaxError):
        depth = np.empty(0, np.float32)
    height, width = shape[:2]
    if depth.squeeze().shape != (height, width):
        raise DataError(f"{path} is not a depth map of {width}x{height}. Save one number for each pixel of its image.")
    depth = depth.squeeze()
    known, finite = depth > 0, (depth > 0) & np.isfinite(depth)
    if not finite.any():
        raise DataError(f"{path} holds no depth above zero. Replace it.")
    holes = (~known).view(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(holes, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return (depth[known] / depth[finite].max()).clip(max=1)[np.asarray(nearest, np.intp) - 1]
