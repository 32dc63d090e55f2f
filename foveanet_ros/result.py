"""What can be asked of a frame, and what comes back."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Pixels

IGNORED = 255
PAINTED = 128  # From this value on, `markings` says that paint is likelier than not.


class Output(str, Enum):
    """Each value names the field of `Result` that it fills. A mode in the manifest names the tensor that holds it."""

    MASK = "mask"
    REFINED = "refined"
    FOVEA = "fovea"
    HEATMAP = "heatmap"
    CONFIDENCE = "confidence"
    BOXES = "boxes"
    MARKINGS = "markings"
    COARSE_MASK = "coarse_mask"
    PLAIN_REFINED = "plain_refined"
    DEPTH_REFINED = "depth_refined"


BASELINES = frozenset({Output.COARSE_MASK, Output.PLAIN_REFINED, Output.DEPTH_REFINED})  # The papers' ablations.


@dataclass(frozen=True)
class Fovea:
    """The window in camera pixels, and its mean perspective score."""

    x: int
    y: int
    width: int
    height: int
    score: float


@dataclass(frozen=True)
class Box:
    """A road user, in camera pixels."""

    x: float
    y: float
    width: float
    height: float
    score: float
    class_id: int


@dataclass(frozen=True)
class Result:
    """A field is None unless it was asked for and the mode has it. The arrays are the caller's to keep.

    Masks hold class ids at the camera's size, and `IGNORED` under the ego mask.
    """

    mode: str
    backend: str
    seconds: float
    mask: Pixels | None = None
    refined: Pixels | None = None
    fovea: Fovea | None = None
    heatmap: NDArray[np.float32] | None = None  # At the camera's size; higher is farther away.
    confidence: Pixels | None = None  # The probability of the class in `mask`, times 255.
    boxes: tuple[Box, ...] | None = None  # The best first.
    coarse_mask: Pixels | None = None
    plain_refined: Pixels | None = None
    depth_refined: Pixels | None = None
    markings: Pixels | None = None  # The probability of paint on the road, times 255.

    @property
    def best_mask(self) -> Pixels:
        """The refined mask if there is one, and otherwise the raw one."""
        mask = self.mask if self.refined is None else self.refined
        if mask is None:
            raise ValueError("No mask was asked for: include Output.MASK or Output.REFINED.")
        return mask
