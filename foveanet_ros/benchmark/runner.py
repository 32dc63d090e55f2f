"""Gives each measurement a fresh process, so that its memory and start are its own, and a crash costs one row."""

import json
import logging
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

import foveanet_ros
from foveanet_ros.benchmark.meters import gpu_memory_mb
from foveanet_ros.benchmark.order import SUBJECTS, Case, Order, Row
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.ros.dds import loopback_environment
from foveanet_ros.runtime.processor import processor
from foveanet_ros.sample import render

log = logging.getLogger(__name__)

FRAMES = 6
_START_WORKER = f"import sys; sys.path.insert(0, sys.argv[1]); from {__package__}.worker import main; main(sys.argv[2])"


class Runner:
    def __init__(self, order: Order, pythons: Mapping[str, Sequence[str]], time_limit: float | None) -> None:
        """`order` holds all the cases. `pythons` are the commands of other interpreters, by subject."""
        self._job, self._pythons = order, pythons
        self._deadline = time.monotonic() + (time_limit or math.inf)
        # Another interpreter must find this package, but not the NumPy that is installed beside it.
        (order.folder / "foveanet_ros").symlink_to(Path(foveanet_ros.__file__).parent)

    def prepare(self, subjects: Sequence[str]) -> Row:
        """Settles the backend and builds the engines. Returns a description of this computer."""
        computer = {"processor": processor().name, "cores": len(os.sched_getaffinity(0))}
        sizes = list(dict.fromkeys(Case(case.width, case.height) for case in self._job.cases))
        building = any(SUBJECTS[name].needs_engines for name in subjects)
        if not building and self._job.settings.backend != "auto":  # A peer alone needs no runtime of ours.
            return computer | {"backend": self._job.settings.backend}
        (found,) = self._required("library.describe", sizes[:1])
        self._job.settings = self._job.settings.model_copy(update={"backend": found["backend"]})
        seconds = sum(row["prepare_seconds"] for row in self._required("library.prepare", sizes)) if building else None
        return (
            computer | {key: found[key] for key in ("backend", "runtime", "precision")} | {"prepare_seconds": seconds}
        )

    def rows(self, name: str) -> Iterator[Row]:
        """One for each of this subject's cases, whatever happens."""
        subject = SUBJECTS[name]
        cases = list(dict.fromkeys(filter(None, map(subject.narrow, self._job.cases))))
        while cases:
            batch = cases if subject.one_process else cases[:1]
            rows = self._launch(name, subject.function, batch, with_frames=True)
            if rows[-1]["status"] == "skipped":  # What is missing for one case is missing for the rest.
                rows += [rows[-1]] * (len(cases) - len(rows))
            for row in rows:
                case = cases.pop(0)
                outcome = f"{row['p50_ms']:.2f} ms" if row["status"] == "measured" else row["note"]
                log.info("%s: %s", " ".join(filter(None, (name, case.size, case.pipeline))), outcome)
                yield {"subject": name, **case._asdict(), **row}

    def _required(self, function: str, cases: list[Case]) -> list[Row]:
        rows = self._launch("api", function, cases)
        if rows[-1]["status"] != "measured":
            raise FoveaNetError(f"The runtime is not ready: {rows[-1]['note']}")
        return rows

    def _launch(self, name: str, function: str, cases: list[Case], with_frames: bool = False) -> list[Row]:
        """The rows of the first few cases: at least one."""
        out_of_time = {"status": "skipped", "note": "the time limit was reached"}
        if time.monotonic() >= self._deadline:
            return [out_of_time]
        order = self._job.model_copy(update={"function": function, "cases": cases})
        for case in cases if with_frames else ():
            if not order.frames_file(case).exists():
                np.save(order.frames_file(case), [render(37 * n, case.width, case.height).image for n in range(FRAMES)])
        order.idle_gpu_mb = gpu_memory_mb() if order.settings.backend == "tensorrt" else None
        order.rows_file.write_bytes(b"")
        try:
            ending = {"status": "failed", "note": f"its process ended with status {self._run(name, order)}"}
        except subprocess.TimeoutExpired:
            ending = out_of_time
        except OSError as error:
            ending = {"status": "failed", "note": f"cannot start {error.filename}: {error.strerror}"}
        rows = [json.loads(line) for line in order.rows_file.read_bytes().splitlines()]
        cut_short = len(rows) < len(cases) and all(row["status"] == "measured" for row in rows)
        return [*rows, ending] if cut_short else rows

    def _run(self, name: str, order: Order) -> int:
        order_file, order.launched = order.folder / "order.json", time.time()
        order_file.write_text(order.model_dump_json(), encoding="utf-8")
        command = [*self._pythons.get(name, [sys.executable]), "-c", _START_WORKER, str(order.folder), str(order_file)]
        environment = loopback_environment() | {"ROS_LOG_DIR": str(order.folder)} if SUBJECTS[name].needs_ros else None
        worker = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True)
        try:
            return worker.wait(None if self._deadline == math.inf else self._deadline - time.monotonic())
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):  # Its group holds its nodes, cameras and builders too.
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(worker.pid, number)
                    worker.wait(5)
