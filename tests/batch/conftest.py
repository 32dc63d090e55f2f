import json
import sys
import time
from collections import deque
from functools import cache

import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.cli.segment import REPORT
from foveanet_ros.sample import render
from foveanet_ros.segmenter import Segmenter


@pytest.fixture(scope="session")
def drive():
    """Frames of the sample drive as RGB, shifted about so that a steadied fovea differs from a fresh one."""
    shifts = (0, 0, 30, 60, 10, 50)
    return [render(10 * index, 220, 120).image[:, x : x + 160].copy() for index, x in enumerate(shifts)]


class Command:
    """`foveanet segment` on the tiny model, with the output folder `out`."""

    def __init__(self, model, out):
        self.out = out
        self._options = ["--model", model, "--backend", "cpu", "--precision", "fp32"]

    def __call__(self, *arguments):
        return main(self.words(*arguments)[3:])

    def words(self, *arguments):
        words = ["segment", "--output", self.out, *self._options, *arguments]
        return [sys.executable, "-m", "foveanet_ros", *map(str, words)]

    @property
    def report(self):
        return json.loads((self.out / REPORT).read_text())["inputs"]


class LastingSegmenter(Segmenter):
    """Its engines stay loaded from one command to the next, since loading them is most of a test's time."""

    def __init__(self, settings):
        super().__init__(settings)
        self._used = deque(maxlen=8)

    def stream(self, *arguments, **options):
        stream = super().stream(*arguments, **options)
        stream.close = lambda: self._used.append(stream)
        return stream

    def __exit__(self, *_):
        pass


@pytest.fixture(scope="package")
def lasting_segmenter():
    return cache(LastingSegmenter)


@pytest.fixture
def segment(tiny_model, tmp_path, lasting_segmenter, monkeypatch):
    monkeypatch.setattr("foveanet_ros.cli.segment.Segmenter", lasting_segmenter)
    return Command(tiny_model, tmp_path / "out")


@pytest.fixture
def wait_until():
    def wait(condition):
        give_up = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < give_up, "Gave up waiting."
            time.sleep(0.01)
        return value

    return wait
