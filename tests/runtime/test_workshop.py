"""Engine builds and their cache, on TensorRT-RTX, which builds without a GPU."""

import logging
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.workshop import Workshop

pytest.importorskip("tensorrt_rtx")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FOVEANET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "gpu"


def stage_of(model, graph="detector", size=(120, 96)):
    segmenter = Segmenter(Settings(model=model, backend="cpu"))
    stages = segmenter.plan(segmenter.layout(*size), "accurate").stages
    return next(stage for step, stage in stages.items() if step.graph == graph)


@pytest.fixture(scope="module")
def stage(tiny_model):
    return stage_of(tiny_model)


def workshop(platform="gpu", precision="fp16"):
    return Workshop("tensorrt_rtx", platform, precision)


def engine(stage):
    with closing(workshop()) as own:
        return own.engine(stage)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def builders(parent=None):
    return [child for child in psutil.Process(parent).children() if "builder" in " ".join(child.cmdline())]


def test_an_engine_is_built_once_with_progress_and_rebuilt_when_damaged(stage, cache, caplog):
    caplog.set_level(logging.INFO, "foveanet_ros")
    built = engine(stage)
    assert "0 of 1 done" in caplog.text
    caplog.clear()
    assert engine(stage) == built
    assert not caplog.text
    (path,) = cache.glob("*.engine")
    path.write_bytes(path.read_bytes()[:-1])
    assert len(engine(stage)) > 1000
    assert "0 of 1 done" in caplog.text


def test_what_makes_an_engine_stale(stage, tiny_model, tmp_path):
    retrained = shutil.copytree(tiny_model, tmp_path / "model")
    assert workshop().file_name(stage_of(retrained)) == workshop().file_name(stage)
    weights = retrained / "detector.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2] + b"\x01\x02")
    cases = [
        (workshop(), stage),
        (workshop(platform="gpu, TensorRT 11"), stage),
        (workshop(precision="fp32"), stage),
        (workshop(), stage_of(retrained)),
        (workshop(), stage_of(tiny_model, size=(96, 120))),
    ]
    assert len({own.cache.folder / own.file_name(one) for own, one in cases}) == len(cases)


def test_cameras_of_one_shape_share_the_networks_engines():
    assert stage_of(None, "coarse", (640, 480)) == stage_of(None, "coarse", (1280, 1024))


def test_two_nodes_at_once_build_it_once(stage, monkeypatch):
    orders, in_child = [], Workshop._in_child
    monkeypatch.setattr(Workshop, "_in_child", lambda self, order: orders.append(order) or in_child(self, order))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(engine, [stage, stage])
    assert first == second
    assert len(orders) == 1


@pytest.mark.parametrize("fault", ["full", "unwritable"])
def test_a_cache_that_takes_nothing_still_gives_the_engine(stage, cache, caplog, fault):
    if fault == "full":
        cache.mkdir(parents=True)
        (cache / f"{workshop().file_name(stage)}.partial").symlink_to("/dev/full")
    else:
        cache.parent.write_text("a file, which even root cannot write into")
    assert len(engine(stage)) > 1000
    assert "FOVEANET_CACHE" in caplog.text
    assert not [*cache.glob("*.engine"), *cache.glob("*.partial")]


@pytest.mark.parametrize(("ending", "message"), [("close", "was stopped"), ("kill", "could not build detector")])
def test_a_build_that_is_ended_leaves_nothing(stage, cache, ending, message):
    own = workshop()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(own.engine, stage)
        (child,) = wait_for(builders)
        child.suspend()  # A build that would never end.
        own.close() if ending == "close" else child.kill()
        with pytest.raises(BackendError, match=message):
            waiting.result(30)
    assert not builders()
    assert not list(cache.glob("*.engine"))


def test_a_cached_engine_does_not_wait_for_another_cameras_build(stage, tiny_model):
    built, own = engine(stage), workshop()
    with ThreadPoolExecutor() as pool, closing(own):
        waiting = pool.submit(own.engine, stage_of(tiny_model, size=(96, 120)))
        wait_for(builders)[0].suspend()
        own.build([stage])
        assert own.engine(stage) == built
        assert not waiting.done()


def test_after_a_killed_node_its_builder_ends_and_the_next_node_builds(stage, cache):
    program = "import pickle, sys; from foveanet_ros.runtime.workshop import Workshop as W; "
    program += "W('tensorrt_rtx', 'gpu', 'fp16').engine(pickle.load(sys.stdin.buffer))"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as node:
        node.stdin.write(pickle.dumps(stage))
        node.stdin.flush()
        (child,) = wait_for(lambda: builders(node.pid))
        node.kill()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert not list(cache.glob("*.engine"))
    assert len(engine(stage)) > 1000
