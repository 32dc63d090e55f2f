"""One input, what is asked of it, and how it went."""

from dataclasses import dataclass, field
from pathlib import Path

from foveanet_ros.frame import Pixels
from foveanet_ros.media.inputs import Kind
from foveanet_ros.settings import Settings


@dataclass(frozen=True)
class Job:
    """An image, a video or a bag: the unit that is finished whole or done again."""

    source: Path
    kind: Kind
    name: str  # Of its outputs. No other job of its kind has it.
    files: tuple[str, ...]  # The size and time of each before it is read, to notice a later change.


@dataclass(frozen=True)
class Request:
    settings: Settings = field(default_factory=Settings)
    overlay: bool = False
    cameras: dict[str, str] = field(default_factory=dict)  # A bag's chosen topics, each with its name or "".
    also: tuple[str, ...] = ()  # More of the node's topics to record in a bag.
    ego_mask: Pixels | None = None


@dataclass
class Outcome:
    source: str
    outputs: list[str] = field(default_factory=list)  # Relative to the output folder.
    frames: int = 0  # Segmented.
    problems: list[str] = field(default_factory=list)  # What was not, and why.
