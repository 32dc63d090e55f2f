"""Spreads jobs over a Ray cluster. Every machine needs this package, and the same paths to inputs and outputs."""

import logging
import os
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from foveanet_ros.batch.folder import OutputFolder
from foveanet_ros.batch.job import Job, Outcome, Request
from foveanet_ros.batch.progress import Progress
from foveanet_ros.batch.runner import JobRunner
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings

_IMAGES_PER_BATCH = 32
_RETRIES = 3

log = logging.getLogger(__name__)


class FleetWorker:
    """A process that keeps one segmenter. If it dies, Ray starts it anew and gives it the same batch."""

    def __init__(self, request: Request, output: OutputFolder) -> None:
        self._request, self._output = request, output
        logging.basicConfig(format="%(message)s")
        logging.getLogger("foveanet_ros").setLevel(logging.INFO)

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self._request.settings)

    def run(self, batch: list[Job]) -> dict[Job, Outcome]:
        """An empty batch tries the machine."""
        self._output.new_draft().rmdir()
        progress = Progress()
        for job in batch:
            if outcome := self._output.finished(job):  # Before this worker died.
                progress.finish(job, outcome)
        with closing(JobRunner(self._segmenter, self._request, self._output, progress)) as worker:
            worker.run([job for job in batch if job not in progress.outcomes])
        return progress.outcomes


def run_on_fleet(address: str, jobs: Sequence[Job], request: Request, output: OutputFolder, progress: Progress) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")  # For `local`, which starts a cluster.
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise FoveaNetError(f"No Ray cluster at {address}: {error} Check `ray status`.") from None
    try:
        batches, (count, share) = _batches(jobs), _places(request.settings)
        actor: Any = ray.remote(max_restarts=-1, max_task_retries=_RETRIES, **share)(FleetWorker)
        _hand_out(batches, [actor.remote(request, output) for _ in range(min(count, len(batches)))], progress)
    finally:
        ray.shutdown()


def _hand_out(batches: deque[list[Job]], workers: list[Any], progress: Progress) -> None:
    """Only a worker that has answered gets work, so one that is broken, or waits for a busy GPU, holds up nothing."""
    running: dict[Any, tuple[Any, list[Job]]] = {worker.run.remote([]): (worker, []) for worker in workers}
    idle: list[Any] = []
    while batches or any(batch for _, batch in running.values()):
        (answer,), _ = ray.wait(list(running))
        worker, batch = running.pop(answer)
        try:
            _record(answer, batch, progress)
            idle.append(worker)
        except RayError as error:  # A bad input is an outcome, so this is the machine's fault.
            cause = error.cause if isinstance(error, RayTaskError) else error
            if not running and not idle:
                raise FoveaNetError(f"The last worker has failed: {cause}") from None
            log.warning("Going on without a worker that has failed: %s", cause)
            batches.extendleft([batch] if batch else [])
        while batches and idle:
            worker, batch = idle.pop(), batches.popleft()
            running[worker.run.remote(batch)] = worker, batch


def _record(answer: Any, batch: list[Job], progress: Progress) -> None:
    try:
        outcomes = ray.get(answer)
    except RayActorError as error:
        outcomes = {job: Outcome(str(job.source), problems=[f"Its worker kept dying: {error}"]) for job in batch}
    for job, outcome in outcomes.items():
        progress.start(job, outcome.frames)
        progress.advance(outcome.frames)
        progress.finish(job, outcome)


def _places(settings: Settings) -> tuple[int, dict[str, Any]]:
    """How many workers fit, and what each takes: a GPU, or a machine, since the CPU runtime uses all its cores."""
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if settings.backend != "cpu" and (gpus := int(sum(machine.get("GPU", 0) for machine in machines))):
        return gpus, {"num_gpus": 1}
    cores = [machine["CPU"] for machine in machines if "CPU" in machine] or [1]
    return len(cores), {"num_cpus": min(cores)}


def _batches(jobs: Sequence[Job]) -> deque[list[Job]]:
    images = [job for job in jobs if job.kind == "image"]
    batches = deque([job] for job in jobs if job.kind != "image")
    batches.extend(images[start : start + _IMAGES_PER_BATCH] for start in range(0, len(images), _IMAGES_PER_BATCH))
    return batches
