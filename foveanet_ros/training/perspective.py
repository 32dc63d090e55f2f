"""PEN's stage: equation 1 turns the sizes of objects into a heatmap to learn."""

from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from foveanet_ros.datasets.objects import SMALL_HEIGHT, Objects
from foveanet_ros.layout import CELL
from foveanet_ros.model.fovea import locate
from foveanet_ros.training.crops import Vector, cut, sampling_grid, send
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.stage import Batch, Figures, TrainingStage

GRID = 128, 72  # Of a target, whatever the frame's shape.
MAX_RATIO = 30.0  # The ratio has no bound. A logarithm would let near objects outweigh far ones, so it is clipped.
UNIT = 10.0  # The ratio that is one unit of heat, where smooth L1 turns from square to linear.


def equation_1(frames: Sequence[Objects], prior: float) -> NDArray[np.float32]:
    """Each object's pixels score its class's mean size over its own. `prior` times the mean of all maps is added."""
    kinds = [objects.boxes[:, 0].astype(int) for objects in frames]
    every_kind, every_area = np.concatenate(kinds), np.concatenate([objects.areas for objects in frames])
    mean_size = np.bincount(every_kind, every_area) / np.bincount(every_kind).clip(1)
    maps = np.empty((len(frames), *GRID[::-1]), np.float32)
    for n, (objects, kind) in enumerate(zip(frames, kinds, strict=True)):
        scores = np.append(0, np.minimum(mean_size[kind] / objects.areas, MAX_RATIO) / UNIT)
        maps[n] = cv2.resize(scores[objects.owners], GRID, interpolation=cv2.INTER_AREA)
    return maps + np.float32(prior) * maps.mean(0)


class PENStage(TrainingStage):
    def prepare(self) -> nn.Module:
        self.targets = {
            frames: equation_1([summary.objects for summary in frames.summaries], self.plan.prior)
            for frames in self.train.values()
        }
        return self.network.pen

    def draw(self, rng: np.random.Generator, progress: float) -> Batch:
        crops = [self.choose_crop(rng) for _ in range(self.plan.batch)]
        maps = send([self.targets[crop.frames][crop.index] for crop in crops], self.worker.device)
        grid = sampling_grid(crops, [side // CELL for side in self.plan.crop])
        return cut(crops, self.plan.crop), F.grid_sample(maps[:, None], grid, align_corners=False)

    def loss(self, *batch: Tensor) -> Tensor:
        crops, target = batch
        images = self.images(crops)
        with self.worker.autocast():
            heat = self.network.pen(images, self.network.fcn.trunk)
        return F.smooth_l1_loss(heat.float(), target)

    def validate(self) -> Figures:
        """The share of small objects whose centre lies in PEN's window."""
        figures = {}
        for name, frames in self.val.items():
            inside = []
            for summary, window in zip(frames.summaries, pen_windows(self, frames), strict=True):
                boxes = summary.objects.boxes
                small = boxes[boxes[:, 4] - boxes[:, 2] < SMALL_HEIGHT]
                centres = (small[:, 1:3] + small[:, 3:]) / 2 / summary.size
                inside += ((centres >= window[:2]) & (centres <= window[2:])).all(1).tolist()
            if inside:
                figures[f"{name} small objects in the fovea"] = 100 * float(np.mean(inside))
        return figures


@torch.no_grad()
def pen_windows(stage: TrainingStage, frames: Frames) -> Vector:
    """Each frame's half-size window of highest mean heat: left, top, right and bottom, as fractions."""
    network, windows = stage.network.eval(), []
    no_pull = torch.zeros(1, 3, device=stage.worker.device)
    for (size, _), alike in groupby(range(len(frames)), lambda n: (frames.summaries[n].size, n // stage.plan.batch)):
        images = stage.view.whole(torch.stack(frames.planes(list(alike))))
        with stage.worker.autocast():
            heatmaps = network.pen(images, network.fcn.trunk).float()
        visible, layout = torch.ones_like(heatmaps[:1]), stage.view.layout(*size)
        windows += [locate(heat, visible, no_pull, layout) for heat in heatmaps.split(1)]
    corners = torch.cat(windows)[:, :2].double().cpu().numpy()
    return np.hstack([corners, corners + 0.5])
