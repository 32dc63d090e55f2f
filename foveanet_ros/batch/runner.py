"""Runs jobs on one segmenter, while other threads read the next frames and write the last ones."""

import logging
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from foveanet_ros.batch.folder import OutputFolder
from foveanet_ros.batch.job import Job, Outcome, Request
from foveanet_ros.batch.observer import ObservedFrame, Observer
from foveanet_ros.batch.overlap import read_ahead, write_behind
from foveanet_ros.batch.progress import Progress
from foveanet_ros.batch.sinks import BagSink, ImageSink, Sink, VideoSink
from foveanet_ros.errors import FrameError
from foveanet_ros.ground.view import Ground
from foveanet_ros.media.bags.reader import Bag, NoCameraError
from foveanet_ros.media.ego_mask import check_ego_mask_fits
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import RecordingError, Unreadable
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.stream import Stream

log = logging.getLogger(__name__)


class JobRunner:
    def __init__(self, segmenter: Segmenter, request: Request, output: OutputFolder, progress: Progress) -> None:
        self._segmenter, self._request, self._output, self._progress = segmenter, request, output, progress
        self._ground = Ground(segmenter.manifest.classes, request.ground)
        # By a camera's place in its recording and its ego mask, so that inputs share their buffers.
        self._streams: dict[tuple[int, int], Stream] = {}

    def close(self) -> None:
        for stream in self._streams.values():
            stream.close()

    def run(self, jobs: Sequence[Job]) -> None:
        """Tells `progress` of each outcome. A bad input is an outcome; a failing disk or GPU is raised."""
        with closing(self._read(jobs)) as items, read_ahead(items) as take, write_behind() as later:
            for job in jobs:
                opened: Any = take()
                if isinstance(opened, NoCameraError):
                    log.info("Passing over: %s", opened)
                    later(self._progress.finish, job, Outcome(str(job.source), passed_over=str(opened)))
                elif isinstance(opened, RecordingError):
                    later(self._progress.finish, job, Outcome(str(job.source), problems=[str(opened)]))
                else:
                    self._segment(job, opened, iter(take, None), later)

    def _read(self, jobs: Sequence[Job]) -> Generator[Any, None, None]:
        """For each job, either an error, or its observer, its frames and None. One run, so images overlap too."""
        for job in jobs:
            try:
                recording = open_recording(job.source, self._request.cameras)
            except RecordingError as error:
                yield error
                continue
            observer = Observer(recording, self._request, self._ground)
            yield observer
            yield from observer.frames()
            yield None

    def _segment(
        self, job: Job, observer: Observer, frames: Iterator[ObservedFrame | Unreadable], later: Callable[..., None]
    ) -> None:
        draft, outcome = self._output.new_draft(), Outcome(str(job.source))
        recording, sink = observer.recording, self._sink(job, observer, draft)
        self._progress.start(job, sum(recording.cameras.values()))
        for stream in self._streams.values():
            stream.reset()
        for observed in map(partial(self._check_ego_mask, observer), frames):
            if isinstance(observed, Unreadable):
                outcome.add_problem(observed)
                continue
            stream = self._stream(observer, observed.stamped.camera)
            if job.kind == "image":  # Pages are unrelated.
                stream.reset()
            later(sink.write, observed, stream.segment(observed.observation, sink.needs))
            outcome.frames += 1
            self._progress.advance()
        later(self._finish, job, sink, draft, outcome)

    def _stream(self, observer: Observer, camera: str) -> Stream:
        ego_mask = observer.ego_masks[camera]
        key = list(observer.recording.cameras).index(camera), id(ego_mask)
        if key not in self._streams:
            self._streams[key] = self._segmenter.stream(ego_mask)
        return self._streams[key]

    def _check_ego_mask(self, observer: Observer, observed: ObservedFrame | Unreadable) -> ObservedFrame | Unreadable:
        if isinstance(observed, ObservedFrame):
            stamped = observed.stamped
            try:
                check_ego_mask_fits(observer.ego_masks[stamped.camera], stamped.frame)
            except FrameError as error:
                return Unreadable(f"{stamped.camera}, frame {stamped.index}", str(error))
        return observed

    def _sink(self, job: Job, observer: Observer, draft: Path) -> Sink:
        common = job, draft, self._request, self._segmenter.manifest, self._ground
        if isinstance(observer.recording, Bag):
            return BagSink(*common, observer)
        return ImageSink(*common) if job.kind == "image" else VideoSink(*common)

    def _finish(self, job: Job, sink: Sink, draft: Path, outcome: Outcome) -> None:
        for problem in sink.finish():
            outcome.add_problem(problem)
        sink.close()
        if outcome.frames:
            self._output.commit(job, draft, outcome)
        elif not outcome.problems:
            outcome.problems.append("It holds no frame.")
        shutil.rmtree(draft)
        self._progress.finish(job, outcome)
