"""A stage's optimisers and its learning-rate schedule."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from foveanet_ros.training.recipe import StageSettings

MOMENTUM = 0.9
WARM_UP = 0.03


def schedule(plan: StageSettings, progress: float) -> float:
    """The share of the peak rate. `thirds` is the paper's: a tenth after each third of the stage."""
    if plan.schedule == "thirds":
        return 0.1 ** min(2, int(3 * progress))
    return min(1, 0.01 + progress / WARM_UP) * (1 - progress)


def make_optimisers(plan: StageSettings, rates: Iterable[tuple[nn.Parameter, float]]) -> list[Optimizer]:
    """Each parameter group remembers its `peak` rate."""
    groups = defaultdict(list)
    for parameter, rate in rates:
        is_matrix = parameter.ndim > 1
        by_muon = plan.optimiser == "muon" and is_matrix and min(parameter.shape[:2]) >= 16
        groups[by_muon, rate, plan.weight_decay * is_matrix].append(parameter)
    muon: list[dict[str, Any]] = []
    rest: list[dict[str, Any]] = []
    for (by_muon, rate, decay), parameters in groups.items():
        (muon if by_muon else rest).append({"params": parameters, "lr": rate, "peak": rate, "weight_decay": decay})
    usual = SGD(rest, momentum=MOMENTUM) if plan.optimiser == "sgd" else AdamW(rest, fused=parameter.is_cuda)
    return [usual, Muon(muon, {})] if muon else [usual]


class Muon(Optimizer):
    """Momentum whose singular values are evened out (Jordan et al., 2024), scaled to take AdamW's rates.

    PyTorch's own takes no convolutions, and one matrix at a time: ENet has about a hundred, in a dozen shapes.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                by_shape[parameter.shape].append(parameter)
            torch._foreach_mul_(group["params"], 1 - group["lr"] * group["weight_decay"])
            for parameters in by_shape.values():
                gradients = torch.stack([parameter.grad for parameter in parameters])
                state = self.state[parameters[0]]
                if not state:
                    state["momentum"] = torch.zeros_like(gradients)
                ahead = gradients.lerp(state["momentum"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM).flatten(2)
                updates = orthogonalise(ahead).reshape(gradients.shape)
                size = 0.2 * max(ahead.shape[1:]) ** 0.5
                torch._foreach_add_(parameters, updates.unbind(), alpha=-group["lr"] * size)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings each matrix's singular values near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x
