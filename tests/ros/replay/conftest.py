"""Recordings to play, and commands run as a user runs them, on loopback."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from foveanet_ros.media.bags.message import make
from foveanet_ros.media.bags.writer import BagWriter
from foveanet_ros.message_fields import image_fields
from foveanet_ros.observation import SECOND
from foveanet_ros.sample import render, write_drive
from foveanet_ros.topics import IMAGE

START = 1_700_000_000 * SECOND
PERIOD = SECOND // 10


@pytest.fixture(scope="session")
def frames():
    return [render(10 * index, 160, 120).image for index in range(5)]


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my drive: 1"
    write_drive(path, frames=5, width=160, height=120)
    return path


@pytest.fixture
def write_bag(tmp_path):
    """`write_bag({topic: pictures})`, at 10 Hz. None stands for a truncated frame. It also has a topic of commands."""

    def write(cameras, others=None):
        with BagWriter(tmp_path / "bag") as bag:
            for topic, pictures in cameras.items():
                for index, picture in enumerate(pictures):
                    time = START + index * PERIOD
                    stamp = make("builtin_interfaces/msg/Time", sec=time // SECOND, nanosec=time % SECOND)
                    header = make("std_msgs/msg/Header", stamp=stamp, frame_id="optical")
                    fields = image_fields(pictures[0] if picture is None else picture, "rgb8")
                    if picture is None:
                        fields["data"] = np.zeros(7, np.uint8)
                    bag.record(topic, time, make(IMAGE, header=header, **fields))
            bag.record("/brake", START, make("std_msgs/msg/Bool", data=False))
            for topic, message in (others or {}).items():
                bag.record(topic, START, message)
        return tmp_path / "bag"

    return write


class Command(subprocess.Popen):
    def __init__(self, words, folder, environment):
        self._log = folder / f"output-{id(self)}"
        environment = {**os.environ, "ROS_LOG_DIR": str(folder), **environment}
        with self._log.open("w") as log:
            super().__init__(
                list(map(str, words)), stdout=log, stderr=log, cwd=folder, env=environment, start_new_session=True
            )

    @property
    def output(self):
        return self._log.read_text()

    def finish(self):
        return self.wait(300)

    def end(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGINT)
        self.finish()
        print(self.output)


@pytest.fixture
def start(ros, tmp_path):
    """`start("foveanet", "play", ...)` runs a command until the test ends. Keywords are environment variables."""
    with ExitStack() as stack:

        def start(*words, **environment):
            command = Command(words, tmp_path, environment)
            stack.callback(command.end)
            return command

        yield start


@pytest.fixture
def subscribe(probe):
    """A list that fills with a topic's messages. Unlike `probe.listen`, it does not wait for a publisher."""
    from foveanet_ros.ros.messages import message_type

    def subscribe(topic, type_name=IMAGE):
        messages = []
        probe.node.create_subscription(message_type(type_name), topic, messages.append, 200)
        return messages

    return subscribe
