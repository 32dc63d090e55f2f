"""What can be timed, and the order that a worker process gets."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from foveanet_ros.frame import Pixels
from foveanet_ros.result import Output
from foveanet_ros.settings import Settings

Row = dict[str, Any]


class Case(NamedTuple):
    width: int
    height: int
    mode: str | None = None  # None, like `refine`, for a subject that runs no network.
    refine: bool | None = None

    @property
    def size(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def pipeline(self) -> str:
        return f"{self.mode}, refined" if self.refine else self.mode or ""

    @property
    def output(self) -> Output:
        return Output.REFINED if self.refine else Output.MASK


class Subject(NamedTuple):
    function: str  # `module.name` in this package. It takes an order and a case, and returns a row.
    description: str
    runs: Literal["pipeline", "network", "crf", "nothing"] = "pipeline"
    needs_engines: bool = True
    needs_ros: bool = False
    takes_video: bool = False
    one_process: bool = False  # For all its cases, since it is slow to start.

    def narrow(self, case: Case) -> Case | None:
        """What this subject has to time for `case`, if anything."""
        if self.runs == ("network" if case.refine else "crf"):
            return None
        return case if self.runs in ("pipeline", "network") else Case(case.width, case.height)


SUBJECTS = {
    "api": Subject("library.api", "Stream.segment, and each engine on its own", takes_video=True),
    "pytorch": Subject("pytorch.pipeline", "the same modules in PyTorch", needs_engines=False, one_process=True),
    "numpy": Subject("library.usual_node", "one engine with NumPy before and after", runs="network"),
    "pydensecrf": Subject("densecrf.refine", "a dense CRF alone", runs="crf", needs_engines=False),
    "node": Subject("nodes.foveanet", "the node, from another process", needs_ros=True, takes_video=True),
    "relay": Subject("nodes.relay", "a node that only answers", runs="nothing", needs_engines=False, needs_ros=True),
    "bag": Subject("bag.segment", "foveanet segment on a bag", takes_video=True),
    "costmap": Subject("ground.costmap", "one camera's costmap and scan", runs="nothing", needs_engines=False),
    "points": Subject("ground.points", "labelling 130,000 lidar points", runs="nothing", needs_engines=False),
}


class Order(BaseModel):
    cases: list[Case]
    settings: Settings
    folder: Path  # Scratch space that the whole run shares.
    seconds: float  # To time each case for.
    encoding: Literal["rgb8", "h264"] = "rgb8"
    cameras: int | None = None  # They run freely. Otherwise one camera waits for each mask.
    function: str = ""
    launched: float = 0  # By `time.time()`.
    idle_gpu_mb: float | None = None

    @property
    def rows_file(self) -> Path:
        return self.folder / "rows.jsonl"

    def settings_for(self, case: Case) -> Settings:
        return self.settings.model_copy(update={"mode": case.mode, "refine": case.refine})

    def frames_file(self, case: Case) -> Path:
        return self.folder / f"frames-{case.size}.npy"

    def frames(self, case: Case) -> list[Pixels]:
        return list(np.load(self.frames_file(case)))

    def reference_file(self, case: Case) -> Path:
        """The API's mask of the first frame, by which a peer shows that it does the same work."""
        return self.folder / f"mask-{case.size}-{case.mode}-{case.refine}.npy"
