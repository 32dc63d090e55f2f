"""Fits one adapter to cached examples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from foveanet_ros.adapting.examples import Maps
from foveanet_ros.adapting.meanings import Meanings
from foveanet_ros.adapting.scores import LabelTally
from foveanet_ros.adapting.windows import Windows
from foveanet_ros.model.adapter import Adapter, Familiarity
from foveanet_ros.model.layers import resize
from foveanet_ros.runtime.processor import processor
from foveanet_ros.training.features import Example
from foveanet_ros.training.parsing import parsing_loss

RATE, LAST_LAYER_RATE, WEIGHT_DECAY = 0.003, 0.012, 0.05
RESTRAINT = 0.001  # The cost of a correction's square.
SHRINKAGE = 0.003  # Of the features' covariance, towards a sphere.
STRENGTHS = 0.0, 0.25, 0.5, 1.0
MIN_GAIN_BESIDE_NEW = 1.0  # Points of mean IoU. Whoever adds a class expects the others to stay, unless they gain.


def learn(adapter: Adapter, examples: Sequence[Example], steps: int, title: str) -> None:
    rng = np.random.default_rng(0)
    hidden = [value for name, value in adapter.named_parameters() if not name.startswith(("classify", "familiarity"))]
    groups = [{"params": hidden, "lr": RATE}, {"params": adapter.classify.parameters(), "lr": LAST_LAYER_RATE}]
    optimiser = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 10, 1 - step / steps))
    windows = Windows(examples)
    adapter.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for _ in tqdm(range(steps), title, leave=False, disable=None):
        maps = windows.draw(rng)
        with torch.autocast("cpu", torch.bfloat16, processor().has_bf16):
            changes = adapter.changes(maps.scores, maps.image, maps.features, maps.tokens)
        changes = changes.float().contiguous()
        loss = parsing_loss(adapter.apply_changes(maps.scores.contiguous(), changes), maps.truth.contiguous(), 1)
        optimiser.zero_grad()
        (loss + RESTRAINT * changes[:, : adapter.known].square().mean()).backward()
        optimiser.step()
        schedule.step()
    adapter.eval()


@torch.no_grad()
def learn_familiarity(familiarity: Familiarity, examples: Sequence[Example], held_out: Sequence[Example]) -> None:
    """Whitens the examples' features, and scales them so that the held-out frames' mean distance is 1."""
    points = torch.cat([_some_points(maps) for maps in map(Maps.of, examples)], 1).double()
    covariance = points.cov()
    sphere = (SHRINKAGE * covariance.diag().mean() + 1e-6) * torch.eye(len(covariance))
    variances, axes = torch.linalg.eigh(covariance + sphere)
    whitening = (axes / variances.sqrt()).t()
    weight, bias = familiarity.whiten.parameters()
    weight.copy_(whitening[..., None, None])
    bias.copy_(-whitening @ points.mean(1))
    distances = [familiarity.distance(maps.features, maps.visible) for maps in map(Maps.of, held_out)]
    scale = torch.cat(distances).mean().sqrt().clamp(min=0.1)
    weight.div_(scale)
    bias.div_(scale)


@torch.no_grad()
def choose_strength(adapter: Adapter, held_out: Sequence[Example], meanings: Meanings, class_ids: list[int]) -> None:
    """Weakens the corrections of known classes as far as they do not earn their place. `class_ids` are the scores'."""
    tallies = {strength: LabelTally(meanings) for strength in STRENGTHS}
    to_id = torch.tensor(class_ids, dtype=torch.uint8)
    for maps in map(Maps.of, held_out):
        changes = adapter.changes(maps.scores, maps.image, maps.features, maps.tokens)
        for strength, tally in tallies.items():
            weakened = torch.cat([strength * changes[:, : adapter.known], changes[:, adapter.known :]], 1)
            best = resize(adapter.apply_changes(maps.scores, weakened), maps.labels.shape[2:])[0].max(0).indices
            tally.add(maps.labels[0, 0].byte().numpy(), to_id[best].numpy())
    chosen, min_gain = STRENGTHS[0], MIN_GAIN_BESIDE_NEW if adapter.added else 0
    for strength in STRENGTHS[1:]:
        if tallies[strength].mean_iou() > tallies[chosen].mean_iou() + min_gain:
            chosen = strength
    adapter.scale_changes(chosen)


def _some_points(maps: Maps) -> Tensor:
    return maps.features[0, :, ::3, ::3][:, maps.visible[0, 0, ::3, ::3] > 0]
