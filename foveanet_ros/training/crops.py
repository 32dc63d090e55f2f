"""Chooses crops on the host, and cuts them on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from foveanet_ros.training.frames import SKETCH_STRIDE, Frames

Vector = NDArray[np.float64]  # Pairs are (x, y), in the frame's pixels.
PLANES = 6
GREY = 114  # Beyond the frame, as near as can be to the padding that the node adds.


@dataclass(frozen=True)
class Crop:
    frames: Frames
    index: int
    centre: Vector
    half: Vector  # Half the width, negative for a mirror image, and half the height.
    roll: float = 0.0
    featured: int = -1  # The class that it was aimed at, if any.

    def to_frame(self) -> Vector:
        """The affine map from the crop to its frame, both running from -1 to 1."""
        size = np.array(self.frames.summaries[self.index].size)
        turn = np.array([[1, -self.roll], [self.roll, 1]])
        return np.column_stack([turn * self.half * 2 / size[:, None], self.centre * 2 / size - 1])


def aim(
    frames: Frames, rng: np.random.Generator, at_rare: bool, windows: Vector | None = None
) -> tuple[int, Vector, int]:
    """A frame, a point in it, and the class there if one was sought: the rarer a class, the likelier.

    `windows` keeps the point within each frame's left, top, right and bottom, given as fractions.
    """
    totals = frames.counts.sum(0)
    if at_rare and totals.any():
        featured = pick(rng, (totals > 0) / (totals / totals.sum() + 0.005))
        index = pick(rng, np.sqrt(frames.counts[:, featured]))
    else:
        featured, index = -1, int(rng.integers(len(frames)))
    summary = frames.summaries[index]
    low, high = np.reshape((0, 0, 1, 1) if windows is None else windows[index], (2, 2)) * summary.size
    if featured >= 0:
        points = np.argwhere(summary.sketch == featured)[:, ::-1] * float(SKETCH_STRIDE)
        if len(points := points[((points >= low) & (points <= high)).all(1)]):
            return index, points[rng.integers(len(points))], featured
    return index, rng.uniform(low, high), -1


def pick(rng: np.random.Generator, weights: Vector) -> int:
    cumulative = np.cumsum(weights)
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))


def sampling_grid(crops: Sequence[Crop], size: Sequence[int]) -> Tensor:
    """Where in its frame each pixel of each crop lies, for `grid_sample`. `size` is the width and the height."""
    device = crops[0].frames.device
    maps = send(np.stack([crop.to_frame() for crop in crops]), device)[:, None, None]
    x, y = ((torch.arange(side, device=device) * 2 + 1) / side - 1 for side in size)
    # Not `affine_grid`: on a GPU its matrix product rounds to ten bits, which is a pixel off in a wide frame.
    return (maps[..., 0] * x[:, None] + maps[..., 2]) + maps[..., 1] * y[:, None, None]


def cut(crops: Sequence[Crop], size: Sequence[int]) -> Tensor:
    """The crops' planes, as `stack_planes` orders them. Planes that a frame does not have are zero."""
    grid = sampling_grid(crops, size)
    result = torch.zeros(len(crops), PLANES, size[1], size[0], device=grid.device)
    for frames in dict.fromkeys(crop.frames for crop in crops):
        places = [n for n, crop in enumerate(crops) if crop.frames is frames]
        for n, stored in zip(places, frames.planes([crops[n].index for n in places]), strict=True):
            planes, where = stored[None].float(), grid[n : n + 1]
            result[n, :3] = F.grid_sample(planes[:, :3] - GREY, where, align_corners=False)[0]
            if len(stored) > 3:
                result[n, 3 : len(stored)] = F.grid_sample(planes[:, 3:], where, "nearest", align_corners=False)[0]
    result[:, :3] += GREY
    return result


def send(values: object, device: torch.device) -> Tensor:
    """Without making the host wait for the device."""
    tensor = torch.from_numpy(np.array(values, np.float32))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
