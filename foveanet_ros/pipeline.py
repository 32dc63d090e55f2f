"""The algorithm: which graph reads which tensors, and which it writes.

The host supplies `frame`, `anchor` (where the fovea is drawn to), `ego` and `visible` (the ego mask, at the
camera's size and at the heatmap's), and for one baseline `depth`.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from foveanet_ros.settings import Mode


class Step(NamedTuple):
    graph: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    lane: int = 0  # On a GPU, the lanes run side by side.


def _step(graph: str, inputs: str, outputs: str, lane: int = 0) -> Step:
    return Step(graph, tuple(inputs.split()), tuple(outputs.split()), lane)


_LOOK = (
    _step("prepare", "frame", "picture image"),
    _step("pen", "image", "heat"),
    _step("locate", "heat visible anchor", "window"),
)
_DECIDE = (
    _step("mask", "scores ego", "mask"),
    _step("confidence", "scores", "confidence"),
    _step("mask", "refined_scores ego", "refined"),
    _step("mask", "plain_scores ego", "plain_refined"),
)
STEPS: dict[Mode, tuple[Step, ...]] = {
    "accurate": (
        *_LOOK,
        _step("zoom", "picture window", "zoomed"),
        _step("fovea", "zoomed", "fovea_logits"),
        _step("coarse", "image", "coarse_logits features", lane=1),
        _step("fuse", "coarse_logits fovea_logits window", "scores"),
        _step("detector", "features", "box_logits box_sides", lane=1),
        _step("boxes", "box_logits box_sides visible", "boxes", lane=1),
        _step("perspective_crf", "scores image visible features heat boxes", "refined_scores"),
        _step("plain_crf_accurate", "scores image visible", "plain_scores"),
        _step("perspective_crf", "scores image visible features depth boxes", "depth_scores"),
        *_DECIDE,
        _step("mask", "coarse_logits ego", "coarse_mask"),
        _step("mask", "depth_scores ego", "depth_refined"),
    ),
    "fast": (
        *_LOOK,
        _step("enet", "image", "scores features", lane=1),
        _step("hierarchy", "scores image visible features", "refined_scores"),
        _step("plain_crf_fast", "scores image visible", "plain_scores"),
        *_DECIDE,
    ),
}


def steps_for(tensors: Collection[str], steps: Sequence[Step]) -> list[Step]:
    """Only the steps that lead to `tensors`, in order."""
    wanted, needed = set(tensors), []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            wanted.update(step.inputs)
            needed.append(step)
    return needed[::-1]


def phases_for(requests: Sequence[Collection[str]], steps: Sequence[Step]) -> list[list[Step]]:
    """For each request in turn, the steps that the earlier ones have not run."""
    phases: list[list[Step]] = []
    for tensors in requests:
        phases.append([step for step in steps_for(tensors, steps) if not any(step in phase for phase in phases)])
    return phases
