"""Spreads jobs over a Ray cluster. Every machine needs this package, and the same paths to inputs and outputs."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from foveanet_ros.batch.folder import OutputFolder
from foveanet_ros.batch.job import Job, Outcome, Request
from foveanet_ros.batch.progress import Progress
from foveanet_ros.batch.worker import Worker
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings

_IMAGES_PER_TASK = 32


def run_on_fleet(address: str, jobs: Sequence[Job], request: Request, output: OutputFolder, progress: Progress) -> None:
    """Ray gives a dead worker's task to another, a few times. After that its inputs are listed as lost."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")  # For `local`, which starts a cluster.
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise FoveaNetError(f"No Ray cluster at {address}: {error} Check `ray status`.") from None
    try:
        # Ray would otherwise end a GPU worker, and its engine, after each task.
        task = ray.remote(max_calls=0, **_share(request.settings))(_run_task)
        running = {task.remote(batch, request, output): batch for batch in _batches(jobs)}
        while running:
            (done,), _ = ray.wait(list(running))
            for job, outcome in _outcomes(done, running.pop(done)).items():
                progress.start(job, outcome.frames)
                progress.advance(outcome.frames)
                progress.finish(job, outcome)
    finally:
        ray.shutdown()


def _share(settings: Settings) -> dict[str, Any]:
    """What one worker takes: a GPU, or else a machine, since the CPU runtime uses all the cores that it finds."""
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if settings.backend != "cpu" and any("GPU" in machine for machine in machines):
        return {"num_gpus": 1}
    return {"num_cpus": min((machine["CPU"] for machine in machines if "CPU" in machine), default=1)}


def _batches(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    yield from ([job] for job in jobs if job.kind != "image")
    images = [job for job in jobs if job.kind == "image"]
    yield from (images[start : start + _IMAGES_PER_TASK] for start in range(0, len(images), _IMAGES_PER_TASK))


def _outcomes(done: "ray.ObjectRef[dict[Job, Outcome]]", batch: list[Job]) -> dict[Job, Outcome]:
    try:
        return ray.get(done)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        return {job: Outcome(str(job.source), problems=[f"Its worker failed: {cause}"]) for job in batch}


def _run_task(batch: list[Job], request: Request, output: OutputFolder) -> dict[Job, Outcome]:
    progress = Progress()
    for job in batch:
        if outcome := output.finished(job):  # By a worker that then died.
            progress.finish(job, outcome)
    remaining = [job for job in batch if job not in progress.outcomes]
    with closing(Worker(_segmenter(request.settings), request, output, progress)) as worker:
        worker.run(remaining)
    return progress.outcomes


@lru_cache(maxsize=1)
def _segmenter(settings: Settings) -> Segmenter:
    """One for the life of a worker's process."""
    return Segmenter(settings)
