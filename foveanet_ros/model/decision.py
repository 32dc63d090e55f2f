"""Each pixel's class, and how far that leads. These two maps are enlarged in place of every class's scores."""

from typing import NamedTuple

import torch
from torch import Tensor

from foveanet_ros.model.layers import centres, finite


class Decision(NamedTuple):
    best: Tensor  # A class id, as a float.
    margin: Tensor  # Its score less the runner-up's.

    @classmethod
    def of(cls, scores: Tensor) -> "Decision":
        """By comparisons, which the runtimes fuse into one pass: several times faster than their ArgMax."""
        top, *others = scores.contiguous().split(1, 1)
        best, second = torch.zeros_like(top), torch.full_like(top, -1e4)
        for class_id, score in enumerate(others, 1):
            best = torch.where(score > top, float(class_id), best)
            top, second = torch.maximum(top, score), torch.maximum(second, torch.minimum(top, score))
        return cls(best, finite(top - second))

    def challenged(self, class_id: int, lead: Tensor) -> "Decision":
        """With one more class, whose score is `lead` above the best one's."""
        wins = lead > 0
        return Decision(
            torch.where(wins, float(class_id), self.best), torch.where(wins, lead, torch.minimum(self.margin, -lead))
        )

    def resized(self, height: int, width: int) -> "Decision":
        """Where two classes meet, their border falls just where bilinear scores would put it."""
        return self._stretched(3, width)._stretched(2, height)

    def _stretched(self, axis: int, length: int) -> "Decision":
        given = self.best.shape[axis]
        place = (centres(length, self.best) * given / length - 0.5).clamp(min=0).clamp(max=given - 1)
        before, after = place.floor(), place.ceil()
        share = (place - before).reshape(-1, *[1] * (3 - axis))
        first, second = (self.best.index_select(axis, side.long()) for side in (before, after))
        for_first = (1 - share) * self.margin.index_select(axis, before.long())
        for_second = share * self.margin.index_select(axis, after.long())
        agree = (first - second).abs() < 0.5
        margin = torch.where(agree, for_first + for_second, (for_first - for_second).abs())
        return Decision(torch.where(for_second > for_first, second, first), margin)
