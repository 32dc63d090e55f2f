"""Several cameras, slow computers and faults."""

import itertools
import time

import numpy as np
import pytest

ERROR = 2


@pytest.fixture(scope="module")
def node(running_node):
    with running_node(rigged=True, cameras=["front", "rear"], mode="fast", warn_after=0.5) as node:
        yield node


@pytest.fixture
def front(probe, node, street):
    camera = probe.camera(node, "front")
    camera.segment(street, "segmentation", "info")
    yield camera
    node.rig()


@pytest.fixture
def rear(probe, node, street):
    camera = probe.camera(node, "rear")
    camera.segment(street)
    return camera


def test_a_flooding_camera_does_not_starve_a_slow_one_of_another_size(probe, front, rear, street):
    small = street[:120, :200].copy()
    for _ in range(10):
        header = rear.send(small)
        [mask] = probe.wait(lambda h=header: rear.answers(h, "segmentation"), lambda: front.send(street), period=0.002)
        assert (mask.width, mask.height) == (200, 120)
    assert {(mask.header.frame_id, mask.width) for mask in front.outputs["segmentation"]} == {("front_optical", 320)}


def test_a_building_camera_stalls_no_other_and_resumes_at_its_newest_frame(probe, node, front, rear, street):
    narrow = street[:, :300].copy()
    node.rig(building=300)
    oldest = front.send(narrow)
    front.status(lambda status: "building" in status["message"], lambda: (rear.step(street), front.send(narrow)))
    newest = front.send(narrow)
    front.status()
    node.rig()
    probe.wait(lambda: front.answers(newest, "segmentation"))
    assert not front.answers(oldest, "segmentation")


def test_ten_times_too_many_frames_form_no_queue(probe, node, front, street):
    """Counts frames and not seconds: a frame waits for the one under way, and for no other."""
    node.rig(slow={"fast": 0.3})
    sent, arrived, infos = {}, [], front.outputs["info"]
    infos.clear()

    def six_answers():
        arrived.extend([time.monotonic()] * (len(infos) - len(arrived)))
        return len(arrived) >= 6

    probe.wait(six_answers, lambda: sent.update({front.send(street).stamp.sec: time.monotonic()}), period=0.03)
    for info, two_before in zip(infos[2:], arrived, strict=False):
        assert sent[info.header.stamp.sec] > two_before
    assert int(front.status()["frames dropped"]) > 0


def test_mode_auto_drops_to_fast_returns_and_says_which_path_ran(probe, node, front, street):
    assert probe.set_parameter(node, "deadline", 0.5).successful
    assert probe.set_parameter(node, "mode", "auto").successful
    modes = []

    def runs(mode):
        modes.append(front.step(street, "info").mode)
        return modes[-1] == mode

    probe.wait(lambda: runs("accurate"))
    node.rig(slow={"accurate": 0.5})
    probe.wait(lambda: runs("fast"))
    node.rig()
    probe.wait(lambda: runs("accurate"))
    assert [mode for mode, _ in itertools.groupby(modes)] == ["accurate", "fast", "accurate"]

    assert probe.set_parameter(node, "deadline", 0.001).successful
    node.rig(slow={"fast": 0.01, "accurate": 0.01})
    noise = np.random.default_rng(0)
    status = front.status(lambda s: "deadline" in s["message"], lambda: front.send(noise.permutation(street)))
    assert status["mode"] == "auto (fast)"
    assert probe.set_parameter(node, "mode", "fast").successful


@pytest.mark.parametrize(("fault", "words"), [("gpu", "illegal address"), ("memory", "MemoryError")])
def test_a_fault_is_reported_and_yields_no_mask(probe, node, front, street, fault, words):
    expected = front.step(street).data
    node.rig(fault=fault)
    header = front.send(street[::-1].copy())
    assert front.status(lambda status: words in status["message"])["level"] == ERROR
    assert words in node.log
    node.rig()
    assert front.step(street).data == expected
    assert not front.answers(header, "segmentation")
