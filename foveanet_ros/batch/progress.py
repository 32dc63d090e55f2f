"""Collects the outcomes of a run, and shows them as they come."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from tqdm import tqdm

from foveanet_ros.batch.job import Job, Outcome

_SHOWN_REASONS = 10

log = logging.getLogger(__name__)


class Progress:
    """Only collects, as a fleet's workers do."""

    def __init__(self) -> None:
        self.outcomes: dict[Job, Outcome] = {}

    def start(self, job: Job, frames: int) -> None:
        """The job is open, and says that it has this many frames."""

    def advance(self, frames: int = 1) -> None:
        """These have been segmented."""

    def finish(self, job: Job, outcome: Outcome) -> None:
        self.outcomes[job] = outcome


class ProgressBar(Progress):
    """A recording's length is known only once it is open, so the total grows as the run goes."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__()
        self._jobs = len(jobs)
        self._bar = tqdm(total=sum(job.kind == "image" for job in jobs), unit=" frames", disable=None, leave=False)

    def start(self, job: Job, frames: int) -> None:
        if job.kind != "image":
            self._bar.total = (self._bar.total or 0) + frames

    def advance(self, frames: int = 1) -> None:
        self._bar.set_description_str(f"{len(self.outcomes)} of {self._jobs} inputs done", refresh=False)
        self._bar.update(frames)

    def finish(self, job: Job, outcome: Outcome) -> None:
        super().finish(job, outcome)
        if job.kind != "image" and outcome.outputs:
            log.info("%s: %d frames segmented.", outcome.source, outcome.frames)
        alike = defaultdict(list)  # By reason, so that a long run of one does not hide the others.
        for problem in outcome.problems:
            alike[problem.partition(": ")[2] or problem].append(problem)
        for first, *rest in list(alike.values())[:_SHOWN_REASONS]:
            source = "" if outcome.source in first else f"{outcome.source}: "
            log.warning("%s%s%s", source, first, f" ({len(rest)} more like it)" if rest else "")
        if len(alike) > _SHOWN_REASONS:
            log.warning("%s: and more, in the report.", outcome.source)

    def close(self) -> None:
        self._bar.close()
