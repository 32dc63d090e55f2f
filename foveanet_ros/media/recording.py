"""What bags, videos and images have in common: cameras that give stamped frames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Protocol

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Frame

ONLY_CAMERA = "camera"  # What a video or a folder calls its camera.


class RecordingError(FoveaNetError):
    """An input cannot be read at all."""


@dataclass(frozen=True)
class StampedFrame:
    frame: Frame
    camera: str  # In a bag, the topic.
    index: int  # Its place among this camera's frames, counting unreadable ones.
    time: int  # When to play it: a bag's time of receipt, or else the time since the first frame.
    stamp: int  # When it was taken: in a bag, the header's stamp.
    frame_id: str = ONLY_CAMERA


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a frame, or for a stretch of a recording."""

    where: str
    reason: str
    frames: int = 1  # How many it stands for, as far as that is known.
    is_temporary: bool = False  # The fault is the disk's or the system's, so another try may succeed.

    def __str__(self) -> str:
        return f"{self.where}: {self.reason}"


class Recording(Protocol):
    """Holds no file open, so it needs no closing and can be read any number of times."""

    path: Path
    cameras: dict[str, int]  # How many frames each has. A video may only estimate it.

    def frames(self) -> Iterator[StampedFrame | Unreadable]:
        """Every frame, in the order of playing. Damage is reported in its place, not raised."""


def files_in(folder: Path) -> list[Path]:
    """In natural order, so 2 comes before 10. Leaves out hidden files, such as the `._*` that macOS adds."""
    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | Decimal], str]:
    # A fraction is one number, since frames are often named by their stamp in seconds.
    pieces = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.name.casefold())
    return [Decimal(piece) if position % 2 else piece for position, piece in enumerate(pieces)], path.name
