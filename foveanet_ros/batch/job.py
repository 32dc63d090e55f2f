"""One input, what is asked of it, and how it went."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from foveanet_ros.frame import Pixels
from foveanet_ros.ground.mount import MountSettings
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.manifest import Manifest
from foveanet_ros.media.inputs import Kind
from foveanet_ros.media.recording import Unreadable
from foveanet_ros.result import Output
from foveanet_ros.settings import Settings
from foveanet_ros.topics import SHARED_TOPICS, TOPICS, Topic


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
    also: tuple[str, ...] = ()  # More of the node's topics to write.
    ego_masks: Mapping[str, Pixels] = field(default_factory=dict)  # By camera, name or topic; "" is for any other.
    mount: MountSettings = field(default_factory=MountSettings)  # Of every camera.
    ground: GroundSettings = field(default_factory=GroundSettings)
    lidar: str = ""  # A bag's chosen topic.

    @property
    def topics(self) -> list[Topic]:
        """Those of `also` that are made from frames."""
        return [topic for name, topic in (TOPICS | SHARED_TOPICS).items() if name in self.also]

    def outputs(self, manifest: Manifest) -> set[Output]:
        """What the mode can give with these settings."""
        outputs = set(manifest.modes[manifest.modes_for(self.settings.mode)[0]].outputs)
        return outputs if self.settings.refine else outputs - {Output.REFINED}


@dataclass
class Outcome:
    source: str
    outputs: list[str] = field(default_factory=list)  # Relative to the output folder.
    frames: int = 0  # Segmented.
    problems: list[str] = field(default_factory=list)  # What was not, and why.
    frames_listed: int = 0  # How many frames the problems stand for, as far as they can be counted.
    passed_over: str | None = None  # Why it has nothing to segment, though it is whole.
    is_final: bool = True  # Otherwise the next run tries it again.

    def add_problem(self, unreadable: Unreadable) -> None:
        self.problems.append(str(unreadable))
        self.frames_listed += unreadable.frames
        self.is_final = self.is_final and not unreadable.is_temporary
