import json
import sys
import time

import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.cli.segment import REPORT
from foveanet_ros.sample import render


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


@pytest.fixture
def segment(tiny_model, tmp_path):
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
