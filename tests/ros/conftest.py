"""Real rclpy on loopback only, the node as its own process, and a probe that plays cameras and subscribers."""

import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml
from filelock import FileLock, Timeout

from foveanet_ros.message_fields import image_fields
from foveanet_ros.ros.dds import loopback_environment
from foveanet_ros.sample import render
from foveanet_ros.topics import IMAGE, TOPICS

PATIENCE = 60.0  # Seconds. Only a failing test waits this long.
NODE = (str(Path(__file__).resolve().parents[2] / "scripts/bin/foveanet_node"),)
RIGGED_NODE = (str(Path(__file__).with_name("rigged_node.py")),)
_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def ros():
    """rclpy, started in a domain that no other test run has. Child processes inherit it."""
    rclpy = pytest.importorskip("rclpy", reason="needs ROS 2: run scripts/test")
    pytest.importorskip("foveanet_ros.msg", reason="needs the built messages: run scripts/test")
    from rclpy.signals import SignalHandlerOptions

    with _free_domain() as domain, pytest.MonkeyPatch.context() as patch:
        environment = loopback_environment() | {"ROS_DOMAIN_ID": str(domain)}
        for name in os.environ.keys() - environment.keys():
            patch.delenv(name)
        for name in environment.keys() - {"PYTEST_CURRENT_TEST"}:
            patch.setenv(name, environment[name])
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        yield rclpy
        rclpy.shutdown()


@contextmanager
def _free_domain():
    for domain in range(50, 100):
        try:
            lock = FileLock(Path(tempfile.gettempdir()) / f"foveanet-test-domain-{domain}.lock").acquire(timeout=0)
        except (Timeout, PermissionError):
            continue
        with lock:
            yield domain
        return
    pytest.fail("Other test runs hold every ROS domain.")


class NodeProcess:
    def __init__(self, folder, name, program, arguments, parameters):
        self.name = name
        self._log, self._rig = folder / "log", folder / "rig.json"
        self.rig()
        file = folder / "parameters.yaml"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
        command = [sys.executable, *program, "--ros-args", "-r", f"__node:={name}", *arguments, "--params-file", file]
        environment = {**os.environ, "ROS_LOG_DIR": str(folder), "RIG": str(self._rig)}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=environment)

    @property
    def log(self):
        return self._log.read_text()

    def rig(self, **troubles):
        """For a node started with `rigged=True`; rigged_node.py lists the troubles."""
        draft = self._rig.with_suffix(".draft")
        draft.write_text(json.dumps(troubles))
        draft.replace(self._rig)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()


@pytest.fixture(scope="session")
def running_node(ros, tiny_model, tmp_path_factory):
    """`with running_node(mode="fast") as node`, for fixtures that outlive a test. Keywords are parameters."""

    @contextmanager
    def running(name="foveanet", rigged=False, arguments=(), **parameters):
        parameters = {"model": str(tiny_model), "backend": "cpu", "precision": "fp32", **parameters}
        node = NodeProcess(tmp_path_factory.mktemp(name), name, RIGGED_NODE if rigged else NODE, arguments, parameters)
        try:
            yield node
        finally:
            node.stop()
            print(node.log)

    return running


@pytest.fixture
def start_node(running_node):
    """`start_node(mode="fast")` starts /foveanet on the tiny model, until the test ends."""
    with ExitStack() as stack:
        yield lambda *args, **parameters: stack.enter_context(running_node(*args, **parameters))


class Probe:
    """A node in the test's process. Its callbacks run only inside `wait`, so tests need no locks."""

    def __init__(self, rclpy):
        from rclpy.executors import SingleThreadedExecutor

        self.node = rclpy.create_node(f"probe_{next(_numbers)}", start_parameter_services=False)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)

    def wait(self, condition, meanwhile=lambda: None, period=0.05, patience=PATIENCE):
        """Returns the condition's first true value, calling `meanwhile` once a period until then."""
        give_up, due = time.monotonic() + patience, 0.0
        while not (value := condition()):
            now = time.monotonic()
            assert now < give_up, "Gave up waiting."
            if now >= due:
                due = now + period
                meanwhile()
            self.executor.spin_once(timeout_sec=max(due - time.monotonic(), 0))
        return value

    def linger(self, seconds, meanwhile=lambda: None, period=0.05):
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end, meanwhile, period)

    def listen(self, topic, type_name, qos=100):
        """A list that fills with the topic's messages."""
        from foveanet_ros.ros.messages import message_type

        messages = []
        subscription = self.node.create_subscription(message_type(type_name), topic, messages.append, qos)
        self.wait(lambda: self.node.count_publishers(subscription.topic_name))
        return messages

    def publisher(self, topic, type_name, qos=10):
        from foveanet_ros.ros.messages import message_type

        return self.node.create_publisher(message_type(type_name), topic, qos)

    def camera(self, node, name="camera", **options):
        return Camera(self, node, name, **options)

    def call(self, service, service_type, **fields):
        client = self.node.create_client(service_type, service)
        self.wait(client.service_is_ready)
        future = client.call_async(service_type.Request(**fields))
        self.wait(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set_parameter(self, node, name, value):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(f"/{node.name}/set_parameters", SetParameters, parameters=parameters).results[0]

    def transition(self, node, name):
        """Whether the node made the transition, asked for by its id as lifecycle managers do."""
        from lifecycle_msgs.msg import Transition
        from lifecycle_msgs.srv import ChangeState

        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.call(f"/{node.name}/change_state", ChangeState, transition=transition).success


class Camera:
    """Plays one of a node's cameras, and collects that camera's outputs."""

    def __init__(self, probe, node, name, topic=None, type_name=IMAGE, qos=10):
        self.name, self.outputs = name, {}
        self.publisher = probe.publisher(topic or f"/{name}/image_raw", type_name, qos)
        self._probe, self._node, self._diagnostics = probe, node, None

    def listen(self, output, type_name=None, qos=100):
        if output not in self.outputs:
            topic = f"/{self._node.name}/{self.name}/{output}"
            self.outputs[output] = self._probe.listen(topic, type_name or TOPICS[output].type, qos)
        return self.outputs[output]

    def send(self, frame, stamp=None):
        """Takes a message or RGB pixels. Unless told the stamp, gives a later one than any so far."""
        from foveanet_ros.ros.messages import make

        message = make(IMAGE, **image_fields(frame, "rgb8")) if isinstance(frame, np.ndarray) else frame
        stamp = (next(_numbers), 123_456_789) if stamp is None else stamp
        message.header = type(message.header)(frame_id=f"{self.name}_optical")
        message.header.stamp.sec, message.header.stamp.nanosec = stamp
        self.publisher.publish(message)
        return message.header

    def answers(self, header, *outputs):
        """Each output's message with that header, or None until all have come."""
        found = [next((m for m in reversed(self.outputs[name]) if m.header == header), None) for name in outputs]
        return found if all(found) else None

    def segment(self, frame, *outputs):
        """Repeats the frame until discovery is done, and gives the last copy's answers. One output comes back bare."""
        outputs, headers = outputs or ("segmentation",), []
        for output in outputs:
            self.listen(output)
        self._probe.wait(
            lambda: any(self.answers(header, *outputs) for header in headers),
            meanwhile=lambda: headers.append(self.send(frame)),
            period=0.1,
        )
        return self._answer(headers[-1], outputs)

    def step(self, frame, *outputs, stamp=None):
        """Sends the frame exactly once, so only after `segment` has connected these outputs."""
        return self._answer(self.send(frame, stamp), outputs or ("segmentation",))

    def _answer(self, header, outputs):
        found = self._probe.wait(lambda: self.answers(header, *outputs))
        return found if len(found) > 1 else found[0]

    def status(self, condition=lambda status: True, meanwhile=lambda: None, period=0.05):
        """This camera's next diagnostics that meet the condition, as one dictionary."""
        if self._diagnostics is None:
            self._diagnostics = self._probe.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
        self._diagnostics.clear()

        def matching():
            statuses = (
                {"level": ord(status.level), "message": status.message} | {v.key: v.value for v in status.values}
                for report in self._diagnostics
                for status in report.status
                if status.name == f"{self._node.name}: {self.name}"
            )
            return next(filter(condition, statuses), None)

        return self._probe.wait(matching, meanwhile, period)


@pytest.fixture
def probe(ros):
    probe = Probe(ros)
    yield probe
    probe.executor.shutdown()
    probe.node.destroy_node()


@pytest.fixture(scope="session")
def bridge(ros):
    return pytest.importorskip("cv_bridge", reason="needs cv_bridge: run scripts/test").CvBridge()


@pytest.fixture(scope="session")
def street():
    """A 320x240 frame of the sample drive, as RGB."""
    return render(0, 320, 240).image
