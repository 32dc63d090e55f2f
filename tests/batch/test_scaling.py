"""CPU time and peak memory are the process's own, so other work on the machine does not sway them."""

import subprocess
import sys

import pytest

from foveanet_ros.sample import render
from tests.media.recordings import entry, write_bag

SHORT = 25
# Linux hands a child its parent's peak, so the command starts from a small parent.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def cost(segment, folder, frames, picture):
    bag = write_bag(folder / f"drive{frames}", (entry(index, picture) for index in range(frames)), "mcap-storage")
    report = subprocess.check_output([sys.executable, "-c", MEASURE, *segment.words(bag, "--no-refine")], text=True)
    assert segment.report[0]["frames"] == frames
    return tuple(map(float, report.split()[-2:]))


def test_ten_times_the_frames_take_the_same_memory_and_no_more_time_each(tmp_path, segment):
    picture = render(0, 640, 480).image
    (short_time, short_memory), (long_time, long_memory) = (
        cost(segment, tmp_path, frames, picture) for frames in (SHORT, 10 * SHORT)
    )
    assert long_memory == pytest.approx(short_memory, rel=0.1)
    assert long_time < 12 * short_time
