"""Scores masks against labels that may be partial, and may merge classes."""

import numpy as np

from foveanet_ros.adapting.meanings import Meanings
from foveanet_ros.datasets.classes import VOID
from foveanet_ros.evaluation.metrics import confusion, mean, percent
from foveanet_ros.frame import Pixels


class LabelTally:
    """Adds up one model's masks. Labels with one meaning, such as `car` and `bus`, are scored together."""

    def __init__(self, meanings: Meanings) -> None:
        self._meanings = meanings
        self._pixels = np.zeros((VOID + 1, len(meanings.classes)), np.int64)  # By label and by class.

    def add(self, labels: Pixels, mask: Pixels) -> None:
        self._pixels += confusion(labels, mask, VOID + 1)[:, : len(self._meanings.classes)]

    def ious(self) -> dict[str, float | None]:
        """None for a label that these frames lack. Only a new class can be wrong on unlabelled pixels."""
        meanings, ious = self._meanings, {}
        for members in dict.fromkeys(filter(None, meanings.members)):
            own = [label for label, meaning in enumerate(meanings.members) if meaning == members]
            called = self._pixels[:, sorted(members)].sum(1)
            if min(members) >= meanings.known:
                false = called.sum() - called[own].sum()
            else:
                others = [(label, meaning) for label, meaning in enumerate(meanings.members) if meaning]
                false = sum(self._pixels[label, sorted(members - meaning)].sum() for label, meaning in others)
            labelled = self._pixels[own].sum()
            name = ", ".join(meanings.labels[label] for label in own)
            ious[name] = percent(called[own].sum(), labelled + false) if labelled else None
        return ious

    def mean_iou(self) -> float:
        return mean(self.ious().values()) or 0.0
