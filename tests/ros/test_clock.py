"""Frame age, on the wall clock and under simulated time."""

import time

import numpy as np
import psutil
import pytest

from foveanet_ros.node.frame_age import FrameAge
from foveanet_ros.observation import SECOND

OK, WARN = 0, 1
NOW = 1_800_000_000 * SECOND


@pytest.fixture(scope="module")
def node(running_node):
    with running_node(mode="fast", warn_after=0.3) as node:
        yield node


def sender(camera, street, clock):
    noise = np.random.default_rng(0)
    return lambda: camera.send(noise.permutation(street), divmod(clock(), SECOND))


def age(status):
    return float(status["frame age (ms)"] or "nan") / 1e3


def test_old_frames_are_reported_until_fresh_ones_come(probe, node, street):
    camera = probe.camera(node)
    late = sender(camera, street, lambda: time.time_ns() - 30 * SECOND)
    status = camera.status(lambda status: "older than `max_age`" in status["message"], late)
    assert status["level"] == WARN and 30 <= age(status) < 35
    status = camera.status(lambda status: status["level"] == OK, sender(camera, street, time.time_ns))
    assert 0 <= age(status) < 1


def test_simulated_time_is_read_without_waking_for_each_tick(probe, node, street):
    from rosgraph_msgs.msg import Clock

    def tick():
        message = Clock()
        message.clock.sec = 500
        clock.publish(message)

    def executor_seconds(work):
        """Of CPU time, which also shows an executor that spins and so never has to wake."""
        process = psutil.Process(node.process.pid)
        before = process.threads()[0]
        for _ in range(2000):
            work()
            time.sleep(0.001)
        after = process.threads()[0]
        return after.user_time + after.system_time - before.user_time - before.system_time

    assert probe.set_parameter(node, "use_sim_time", True).successful
    camera, clock = probe.camera(node), probe.publisher("/clock", "rosgraph_msgs/msg/Clock")
    for stamp, level, seconds in ((499.75, OK, 0.25), (470, WARN, 30), (503, OK, 0)):
        send = sender(camera, street, lambda stamp=stamp: int(stamp * SECOND))
        camera.status(lambda s, e=(level, seconds): (s["level"], age(s)) == e, lambda send=send: (tick(), send()))

    idle = executor_seconds(lambda: None)
    assert executor_seconds(tick) < 3 * idle + 0.06
    assert probe.set_parameter(node, "use_sim_time", False).successful


def warnings_of(stamps, clock=NOW, is_simulated=False):
    """At 10 Hz, with a limit and a patience of one second."""
    frame_age, warnings = FrameAge(), set()
    for index, stamp in enumerate(stamps):
        frame_age.see(stamp, clock, is_simulated, 1.0, index / 10)
        warnings.add(frame_age.warning(1.0))
    return warnings - {""}


def test_a_clock_that_is_ahead_is_reported():
    [warning] = warnings_of([NOW + 37 * SECOND] * 20)
    assert "in the future" in warning


@pytest.mark.parametrize(
    "case",
    [
        {"stamps": [0] * 20},
        {"stamps": [0] * 20, "clock": 60 * SECOND, "is_simulated": True},
        {"stamps": [900 * SECOND] * 20},
        {"stamps": [NOW] * 20, "clock": 0, "is_simulated": True},
        {"stamps": [NOW + 5 * SECOND] * 20, "is_simulated": True},
        {"stamps": ([NOW] * 5 + [NOW - 60 * SECOND] * 5) * 4, "is_simulated": True},
    ],
    ids=["unstamped", "unstamped in a simulation", "since boot", "no tick yet", "coarse ticks", "a bag's loops"],
)
def test_what_is_no_delay_raises_no_alarm(case):
    assert not warnings_of(**case)
