"""Engine builds, their cache and their child processes."""

import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.errors import BackendError
from foveanet_ros.runtime import source_digest
from foveanet_ros.runtime.tensorrt import build, children, store
from foveanet_ros.runtime.tensorrt.builder import EngineBuilder
from foveanet_ros.runtime.tensorrt.children import BYTES_PER_CHILD, ChildProcesses
from foveanet_ros.runtime.tensorrt.device import open_device
from foveanet_ros.runtime.tensorrt.store import EngineStore
from tests.runtime.tensorrt.toy import stage_of, write_plan

pytestmark = pytest.mark.emulated
on_one_version = pytest.mark.parametrize("tensorrt_version", ["8.6.1"])


def new_store(precision="fp16"):
    return EngineStore(open_device().platform, precision)


def new_builder():
    return EngineBuilder(new_store(), ChildProcesses(open_device().available_bytes))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def running_children(parent=None):
    return [child for child in psutil.Process(parent).children() if children.__name__ in " ".join(child.cmdline())]


def test_what_makes_an_engine_stale(emulator, plan, tmp_path, monkeypatch):
    def path(stage=None, precision="fp16"):
        own = new_store(precision)
        return own.folder.path / own.file_name(stage or stage_of(plan, "left"))

    assert path(stage_of(write_plan(tmp_path / "copy"), "left")) == path()
    paths = [path(), path(precision="fp32"), path(stage_of(write_plan(tmp_path / "retrained", seed=1), "left"))]
    for change in ({"multiprocessors": 8}, {"l2_cache": 1 << 20}, {"bus_width": 128}, {"tensorrt": "10.4.0"}):
        emulator.restart(**change)
        paths.append(path())
    monkeypatch.setenv("FOVEANET_BUILD_LEVEL", "0")
    paths.append(path())
    monkeypatch.setattr(store, "source_digest", lambda module: "other code")
    paths.append(path())
    assert len(set(paths)) == len(paths)


@pytest.mark.parametrize(("module", "addition", "changes"), [
    ("simplify", "LIMIT = 1", True), ("graph", "LIMIT = 1", True), ("build", "LIMIT = 1", True),
    ("simplify", "# A comment.", False), ("cpu", "LIMIT = 1", False),
])  # fmt: skip
def test_the_key_follows_the_code_that_shapes_an_engine(monkeypatch, module, addition, changes):
    def edited(path):
        return read_bytes(path) + (addition.encode() if path.stem == module else b"")

    digest, read_bytes = source_digest.source_digest.__wrapped__, source_digest.Path.read_bytes
    before = digest(build.__name__)
    monkeypatch.setattr(source_digest.Path, "read_bytes", edited)
    assert (digest(build.__name__) != before) == changes


@on_one_version
def test_the_shipped_branches_are_twins_and_cameras_of_one_shape_share_networks(emulator):
    segmenter, own = Segmenter(Settings(backend="cpu")), new_store()
    small, large = (segmenter.plan(segmenter.layout(*size), "accurate") for size in ((640, 480), (1280, 1024)))
    assert stage_of(small, "coarse") == stage_of(large, "coarse")
    coarse, fovea, pen = (own.timings_name(stage_of(small, name)) for name in ("coarse", "fovea", "pen"))
    assert coarse == fovea != pen


def test_twins_share_their_timings(emulator, plan):
    new_builder().build([stage_of(plan, "left"), stage_of(plan, "right"), stage_of(plan, "rank")])
    assert sorted(options.timings.count(b"build") for _, _, options in emulator.calls) == [0, 0, 1]


def test_another_devices_timings_are_replaced(emulator, plan):
    own, stage = new_store(), stage_of(plan, "left")
    own.folder.path.mkdir(parents=True)
    own.folder.write(own.timings_name(stage), b"another device\nbuild")
    new_builder().build([stage])
    device, *builds = own.folder.read(own.timings_name(stage)).split(b"\n")
    assert device != b"another device"
    assert builds == [b"build"]


def test_a_graph_that_builds_in_no_precision_is_named(emulator, plan):
    emulator.spoil("left_scores", "unbuildable")
    with pytest.raises(BackendError, match="could not build left-32x24: Could not find any implementation"):
        new_builder().build([stage_of(plan, "left")])
    assert emulator.builds() == [("left", "fp16"), ("left", "fp32")]


def test_a_wrong_build_level_is_refused(emulator, monkeypatch):
    monkeypatch.setenv("FOVEANET_BUILD_LEVEL", "9")
    with pytest.raises(BackendError, match="from 0 to 5"):
        new_store()


@on_one_version
def test_a_childs_progress_and_tensorrts_warnings_reach_the_log(emulator, plan, caplog):
    caplog.set_level(logging.INFO, "foveanet_ros")
    emulator.use_children(real=True)
    new_builder().build([stage_of(plan, "rank")])
    assert "0 of 1 done" in caplog.text
    assert "TensorRT: INT64 weights are cast down" in caplog.text


@pytest.mark.parametrize(("ending", "message"), [("close", "was stopped"), ("kill", "left-32x24.*lack of memory")])
def test_a_build_that_is_ended_leaves_nothing_and_holds_up_no_other_camera(emulator, plan, ending, message):
    builder, built = new_builder(), stage_of(plan, "rank")
    builder.build([built])
    emulator.use_children(real=True)
    with ThreadPoolExecutor() as pool, closing(builder):
        waiting = pool.submit(builder.build, [stage_of(plan, "left")])
        (child,) = wait_for(running_children)
        child.suspend()  # A build that would never end.
        assert builder.build([built])
        builder.close() if ending == "close" else child.kill()
        with pytest.raises(BackendError, match=message):
            waiting.result(30)
    assert not running_children()
    assert not list(emulator.cache.rglob("left-*.engine"))


def test_a_child_ends_with_its_parent():
    program = f"import time, {children.__name__} as c; c.ChildProcesses(int).call(time.sleep, 600)"
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        (child,) = wait_for(lambda: running_children(parent.pid))
        parent.kill()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_memory_is_measured_before_each_child_and_counts_those_that_are_still_growing():
    def available():
        measured.append(free)
        return free

    measured, free = [], 2 * BYTES_PER_CHILD - (1 << 30)
    with ThreadPoolExecutor() as pool, closing(own := ChildProcesses(available)):
        for _ in range(2):
            pool.submit(own.call, time.sleep, 600)
        wait_for(lambda: len(measured) >= 2)
        assert len(running_children()) == 1
        free = 2 * BYTES_PER_CHILD
        wait_for(lambda: len(running_children()) == 2)


@pytest.mark.parametrize(("integrated", "is_limited"), [(0, True), (1, False)])
def test_only_a_gpu_with_memory_of_its_own_limits_the_children(emulator, integrated, is_limited):
    emulator.set(integrated=integrated, memory=1000)
    assert (open_device().available_bytes() == 1000) == is_limited
