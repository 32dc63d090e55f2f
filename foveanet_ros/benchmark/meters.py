"""Clocks and gauges. They read /proc themselves, so that a peer's interpreter needs no further package."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import TypeVar

import numpy as np

from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.frame import Pixels

Item = TypeVar("Item")

FEWEST_FRAMES = 3
WARM_UP = 0.2  # As a share of the time that is measured.


def during(seconds: float, frames: Sequence[Item], at_least: int = FEWEST_FRAMES) -> Iterator[Item]:
    """The frames, round and round, until the time is up."""
    end = time.perf_counter() + seconds
    for count, frame in enumerate(cycle(frames)):
        if count >= at_least and time.perf_counter() >= end:
            return
        yield frame


def percentiles(seconds: Sequence[float]) -> Row:
    p50, p99 = (1000 * np.percentile(seconds, (50, 99))).tolist()
    return {"p50_ms": p50, "p99_ms": p99}


def time_frames(order: Order, segment: Callable[[Item], object], frames: Sequence[Item]) -> Row:
    """Times `segment` in this process, one frame after another."""
    for frame in during(WARM_UP * order.seconds, frames, at_least=1):
        segment(frame)
    usage, seconds = Usage(os.getpid()), []
    for frame in during(order.seconds, frames):
        start = time.perf_counter()
        segment(frame)
        seconds.append(time.perf_counter() - start)
    return {**percentiles(seconds), **usage.read(order, len(seconds))}


def time_peer(order: Order, case: Case, segment: Callable[[Pixels], object], unknown: Sequence[int] = ()) -> Row:
    """Also says how much of the peer's first mask agrees with the API's, outside the classes that it lacks."""
    frames, reference = order.frames(case), order.reference_file(case)
    first = np.array(segment(frames[0]))
    row = time_frames(order, segment, frames)
    if reference.exists():
        expected = np.load(reference)
        row["agreement_percent"] = 100 * float((first == expected)[~np.isin(expected, unknown)].mean())
    return row


class Usage:
    """What a process uses from now on."""

    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}")
        self._start, self._busy_at_start = time.perf_counter(), self._busy()

    def read(self, order: Order, frames: int) -> Row:
        seconds, busy = time.perf_counter() - self._start, self._busy() - self._busy_at_start
        kibibytes = re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", (self._folder / "status").read_text())
        row = {
            "frames": frames,
            "frames_per_second": frames / seconds,
            "cpu_percent": 100 * busy / seconds,
            "peak_memory_mb": max(map(int, kibibytes)) * 1024 / 1e6,
        }
        if order.idle_gpu_mb is not None and (used := gpu_memory_mb()) is not None:
            row["gpu_memory_mb"] = used - order.idle_gpu_mb
        return row

    def _busy(self) -> float:
        user, system = (self._folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def gpu_memory_mb() -> float | None:
    """In use by all processes, since a container hides which has what. None where the driver does not say."""
    command = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    try:
        return sum(map(int, subprocess.check_output(command, timeout=20).splitlines())) * 2**20 / 1e6
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
