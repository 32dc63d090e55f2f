import signal
import time
from pathlib import Path

import psutil
import pytest

from tests.ros.other_packages import install


def holdings(node):
    process = psutil.Process(node.process.pid)
    return process.num_threads(), process.num_fds(), process.memory_info().rss


def test_a_managed_node_works_only_while_active_and_leaks_nothing(probe, start_node, street):
    node = start_node(autostart=False, mode="fast")
    camera = probe.camera(node)
    assert not probe.transition(node, "activate")
    assert not probe.node.count_publishers("/foveanet/camera/segmentation")

    after_cleanup = []
    for _ in range(6):
        assert probe.transition(node, "configure")
        assert not probe.transition(node, "configure")
        assert probe.transition(node, "activate")
        assert camera.segment(street).width == 320
        assert probe.transition(node, "deactivate")
        probe.wait(lambda: not camera.publisher.get_subscription_count())
        assert probe.transition(node, "cleanup")
        probe.wait(lambda: not probe.node.count_publishers("/foveanet/camera/segmentation"))
        after_cleanup.append(holdings(node))
    # Thread pools wind down in their own time, so one count alone may be high or low.
    (threads, files, memory), last = (
        [extreme(counts) for counts in zip(*rounds, strict=True)]
        for extreme, rounds in ((max, after_cleanup[:3]), (min, after_cleanup[-2:]))
    )
    assert last[0] <= threads and last[1] <= files
    assert last[2] - memory < 40e6, "less than one copy of the weights in three rounds"

    assert probe.transition(node, "unconfigured_shutdown")
    assert node.stop() == 0


def test_a_frame_under_way_at_deactivation_is_never_published(probe, start_node, street):
    node = start_node(rigged=True, mode="fast")
    camera = probe.camera(node)
    camera.segment(street, "segmentation", "segmentation_refined")
    node.rig(hold=True)
    held = camera.step(street).header
    assert probe.transition(node, "deactivate") and probe.transition(node, "activate")
    node.rig()
    camera.segment(street, "segmentation_refined")
    assert not camera.answers(held, "segmentation_refined")


def test_a_failed_configuration_can_be_mended(probe, start_node, street, tiny_model, tmp_path):
    node = start_node(autostart=False, mode="fast", model=str(tmp_path))
    assert not probe.transition(node, "configure")
    assert f"No model in {tmp_path}" in node.log
    assert probe.set_parameter(node, "model", str(tiny_model)).successful
    assert probe.set_parameter(node, "camera.topic", "/elsewhere").successful
    assert probe.transition(node, "configure") and probe.transition(node, "activate")
    assert probe.camera(node, topic="/elsewhere").segment(street).width == 320


@pytest.mark.parametrize(
    ("number", "trouble"),
    [(signal.SIGINT, {}), (signal.SIGTERM, {"building": 300}), (signal.SIGINT, {"slow": {"fast": 600}})],
    ids=["streaming", "building", "stuck in a frame"],
)
def test_a_signal_ends_it_cleanly_within_two_seconds(probe, start_node, street, number, trouble):
    node = start_node(rigged=True, mode="fast")
    camera = probe.camera(node)
    camera.segment(street)
    node.rig(**trouble)
    probe.linger(0.3, lambda: camera.send(street[:, :300].copy()))
    asked = time.monotonic()
    assert node.stop(number) == 0
    assert time.monotonic() - asked < 2 * max(1, psutil.getloadavg()[0] / psutil.cpu_count())
    assert "Traceback" not in node.log and "[ERROR]" not in node.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("library", ["_multiarray_umath", "_rclpy_pybind11", "libopenvino"])
def test_a_signal_while_it_starts_ends_it_cleanly(probe, start_node, number, library):
    node = start_node()
    probe.wait(lambda: library in Path(f"/proc/{node.process.pid}/maps").read_text(), period=0.005)
    assert node.stop(number) == 0
    assert "Traceback" not in node.log and "[ERROR]" not in node.log


def test_a_managed_node_keeps_a_bond_while_it_is_active(probe, start_node, monkeypatch):
    install("bond/msg/Status", monkeypatch)
    node = start_node(autostart=False, mode="fast", use_sim_time=True)
    beats = probe.listen("/bond", "bond/msg/Status")
    assert probe.transition(node, "configure")
    for end in (lambda: probe.transition(node, "deactivate"), lambda: node.stop() == 0):
        assert not beats
        assert probe.transition(node, "activate")
        probe.wait(lambda: len(beats) >= 3)
        assert end()
        probe.wait(lambda: not beats[-1].active)
        probe.linger(0.5)
        assert [beat.active for beat in beats].count(False) == 1 and not beats[-1].active
        assert {(beat.id, beat.instance_id) for beat in beats} == {("foveanet", beats[0].instance_id)}
        beats.clear()
