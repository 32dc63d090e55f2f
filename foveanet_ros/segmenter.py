"""Frame in, result out. (Interface; the bodies land within minutes.)"""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Frame, Pixels
from foveanet_ros.manifest import Manifest
from foveanet_ros.result import Output, Result
from foveanet_ros.settings import Mode, Settings


class Segmenter:
    """A model on a runtime. Its streams share the weights and engines. Also a context manager."""

    settings: Settings
    manifest: Manifest
    backend: str  # "tensorrt" or "cpu"

    def __init__(self, settings: Settings | None = None) -> None:
        """Raises ModelError or BackendError. Warnings and build progress go to logging's `foveanet_ros` logger."""

    def segment(self, frame: Frame | Pixels, outputs: Collection[Output] | None = None) -> Result:
        """One image that is unrelated to any other. Default outputs: mask, fovea, and refined if settings.refine."""

    def stream(self, ego_mask: Pixels | None = None) -> "Stream":
        """`ego_mask`: 2-D, non-zero on the car's own body; scaled to each frame."""

    def prepare(self, width: int, height: int) -> None:
        """Builds the engines for this camera size now (blocking), not on its first frame."""

    def close(self) -> None:
        """From any thread. Ends engine builds at once; a `segment` waiting for one raises BackendError."""


class Stream:
    """One camera: a steady fovea and buffers of its own. One thread at a time; streams run side by side."""

    def segment(
        self,
        frame: Frame | Pixels,
        outputs: Collection[Output] | None = None,
        *,
        mode: Mode | None = None,
        aim: tuple[float, float] | None = None,  # The fovea's centre, in camera pixels (x, y).
        depth: NDArray[np.float32] | None = None,  # For Output.DEPTH_REFINED.
        on_mask: Callable[[Result], None] | None = None,  # Called with all but the refined mask, before refining.
    ) -> Result:
        """Blocks only this thread while engines for a new size build. `seconds` leaves out building."""

    def reset(self) -> None:
        """Forgets the previous fovea, as after a jump in time."""

    def close(self) -> None:
        """Frees this stream's buffers."""
