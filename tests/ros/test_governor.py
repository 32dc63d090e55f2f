import itertools
import random

from foveanet_ros.node.governor import FIRST_WAIT, LONGEST_WAIT, Governor

RATE = 30


def drive(seconds, accurate, fast=lambda now: 0.02):
    """The mode of each frame, given each path's time for a frame and a deadline of 0.1 s."""
    governor, modes = Governor(["accurate", "fast"], 0.1), []
    for frame in range(seconds * RATE):
        now = frame / RATE
        modes.append(governor.mode)
        governor.record((accurate if governor.mode == "accurate" else fast)(now), 1000 + now)
    return modes


def changes(modes):
    return sum(before != after for before, after in itertools.pairwise(modes))


def test_a_hiccup_changes_nothing():
    assert set(drive(60, lambda now: 0.5 if now % 1 < 0.05 else 0.05)) == {"accurate"}


def test_it_drops_after_three_late_frames_and_returns_when_there_is_room():
    modes = drive(10, lambda now: 0.2 if now < 1 else 0.05)
    assert modes.index("fast") == 3
    assert set(modes[int((FIRST_WAIT + 0.2) * RATE) :]) == {"accurate"}


def test_a_computer_that_is_always_too_slow_tries_one_frame_ever_more_rarely():
    assert drive(600, lambda now: 0.2).count("accurate") <= 3 + 4 + 600 / LONGEST_WAIT


def test_it_returns_even_after_a_long_overload():
    assert drive(300 + int(LONGEST_WAIT) + 1, lambda now: 0.2 if now < 300 else 0.05)[-1] == "accurate"


def test_times_that_straddle_the_deadline_do_not_make_it_flap():
    noise = random.Random(0)
    assert changes(drive(600, lambda now: noise.gauss(0.097, 0.005))) <= 2 * (5 + 600 / LONGEST_WAIT)


def test_it_does_not_try_the_accurate_path_while_the_fast_one_is_late():
    assert changes(drive(120, lambda now: 0.3, fast=lambda now: 0.2)) == 1


def test_it_settles_on_the_best_of_three_modes_that_fits():
    times, governor, modes = {"best": 0.3, "good": 0.08, "quick": 0.02}, Governor(["best", "good", "quick"], 0.1), []
    for frame in range(300 * RATE):
        modes.append(governor.mode)
        governor.record(times[governor.mode], 1000 + frame / RATE)
    assert "quick" not in modes
    assert modes.count("best") <= 3 + 4 + 300 / LONGEST_WAIT
