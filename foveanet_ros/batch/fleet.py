"""Spreads jobs over a Ray cluster. Every machine needs this package, and the same paths to inputs and outputs."""

import logging
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from foveanet_ros.batch.folder import OutputFolder
from foveanet_ros.batch.job import Job, Outcome, Request
from foveanet_ros.batch.progress import Progress
from foveanet_ros.batch.runner import JobRunner
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings

_IMAGES_PER_BATCH = 32
_RETRIES = 3
Batch = tuple[Job, ...]

log = logging.getLogger(__name__)


class FleetWorker:
    """A process that keeps one segmenter."""

    def __init__(self, request: Request, output: OutputFolder) -> None:
        self._request, self._output = request, output
        logging.basicConfig(format="%(message)s")
        logging.getLogger("foveanet_ros").setLevel(logging.INFO)

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self._request.settings)

    def run(self, batch: Batch) -> dict[Job, Outcome]:
        """An empty batch tries the machine."""
        self._output.new_draft().rmdir()
        progress = Progress()
        for job in batch:
            if outcome := self._output.finished(job):  # By a worker that then died.
                progress.finish(job, outcome)
        with closing(JobRunner(self._segmenter, self._request, self._output, progress)) as worker:
            worker.run([job for job in batch if job not in progress.outcomes])
        return progress.outcomes


def run_on_fleet(address: str, jobs: Sequence[Job], request: Request, output: OutputFolder, progress: Progress) -> None:
    _join(address)
    try:
        batches, (count, share) = _batches(jobs), _places(request.settings)
        actor: Any = ray.remote(**share)(FleetWorker)
        Dispatcher(batches, lambda: actor.remote(request, output), share, progress).run(min(count, len(batches)))
    finally:
        ray.shutdown()


def _join(address: str) -> None:
    """Given anything else, Ray would start a cluster, which opens ports and probes cloud metadata addresses."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto" and not re.fullmatch(r"\S+:\d+", address):
        raise FoveaNetError(f"--ray only joins a running cluster, at HOST:PORT or auto, and {address!r} is neither.")
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise FoveaNetError(f"No Ray cluster at {address}: {error} Check `ray status`.") from None


class Dispatcher:
    """Only a worker that has answered gets work, so one that is lost, or waits for a busy GPU, holds up nothing."""

    def __init__(
        self, batches: deque[Batch], start_worker: Callable[[], Any], share: dict[str, Any], progress: Progress
    ) -> None:
        self._batches, self._start_worker, self._progress = batches, start_worker, progress
        self._resource = "GPU" if "num_gpus" in share else "CPU"
        self._asked: dict[Any, tuple[Any, Batch]] = {}  # By the answer to come.
        self._idle: list[Any] = []
        self._deaths: Counter[Batch] = Counter()
        self._spare_starts = 0
        self._has_lost_one = False  # Until then, an empty cluster may still be scaling up.

    def run(self, workers: int) -> None:
        self._spare_starts = workers * _RETRIES
        for _ in range(workers):
            self._ask(self._start_worker(), ())
        while self._batches or any(batch for _, batch in self._asked.values()):
            answers, _ = ray.wait(list(self._asked), timeout=1)
            if answers:
                self._receive(answers[0])
            elif self._has_lost_one and not any(self._resource in machine for machine in _machines()):
                raise FoveaNetError("The last machine is lost. Add one, and the same command resumes the run.")
            while self._batches and self._idle:
                self._ask(self._idle.pop(), self._batches.popleft())

    def _ask(self, worker: Any, batch: Batch) -> None:
        self._asked[worker.run.remote(batch)] = worker, batch

    def _receive(self, answer: Any) -> None:
        worker, batch = self._asked.pop(answer)
        try:
            self._record(ray.get(answer))
            self._idle.append(worker)
        except RayError as error:
            ray.kill(worker)  # One that is only out of reach must not come back and write.
            if isinstance(error, RayTaskError):  # A bad input is an outcome, so this is the machine's fault.
                self._leave_out(batch, error.cause)
            elif batch:
                self._replace(batch, error)
            elif self._spare_starts:  # Ray may have put it on a machine that it did not yet know to be lost.
                self._spare_starts -= 1
                self._ask(self._start_worker(), ())
            else:
                self._leave_out(batch, error)
            self._has_lost_one = True

    def _replace(self, batch: Batch, error: RayError) -> None:
        log.warning("A worker has died, or its machine is lost, on %s.", batch[0].source)
        self._deaths[batch] += 1
        if self._deaths[batch] <= _RETRIES:
            self._batches.appendleft(batch)
        else:
            self._record({job: Outcome(str(job.source), problems=[f"Its worker kept dying: {error}"]) for job in batch})
        while self._idle:  # They may have been on the same machine.
            self._ask(self._idle.pop(), ())
        self._ask(self._start_worker(), ())

    def _leave_out(self, batch: Batch, cause: BaseException) -> None:
        if not self._asked and not self._idle:
            raise FoveaNetError(f"The last worker has failed: {cause}") from None
        log.warning("Going on without a worker that has failed: %s", cause)
        if batch:
            self._batches.appendleft(batch)

    def _record(self, outcomes: dict[Job, Outcome]) -> None:
        for job, outcome in outcomes.items():
            self._progress.start(job, outcome.frames)
            self._progress.advance(outcome.frames)
            self._progress.finish(job, outcome)


def _machines() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _places(settings: Settings) -> tuple[int, dict[str, Any]]:
    """How many workers fit, and what each takes: a GPU, or a machine, since the CPU runtime uses all its cores."""
    machines = _machines()
    if settings.backend != "cpu" and (gpus := int(sum(machine.get("GPU", 0) for machine in machines))):
        return gpus, {"num_gpus": 1}
    cores = [machine["CPU"] for machine in machines if "CPU" in machine] or [1]
    return len(cores), {"num_cpus": min(cores)}


def _batches(jobs: Sequence[Job]) -> deque[Batch]:
    images = tuple(job for job in jobs if job.kind == "image")
    batches: deque[Batch] = deque((job,) for job in jobs if job.kind != "image")
    batches.extend(images[start : start + _IMAGES_PER_BATCH] for start in range(0, len(images), _IMAGES_PER_BATCH))
    return batches
