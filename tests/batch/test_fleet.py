"""Ray listens on every interface, so it runs only in a network namespace that has nothing but loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.media.recordings import entry, snapshot, write_bag, write_video

# The process namespace ends the whole cluster with the command.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
ON_A_CLUSTER = [sys.executable, str(Path(__file__).with_name("cluster.py"))]


@pytest.fixture
def start_isolated():
    if not find_spec("ray"):
        pytest.skip("needs Ray: pip install '.[fleet]'")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a loopback-only network namespace here")
    started = []
    with tempfile.TemporaryDirectory() as scratch:  # Short, since sockets go in it.
        environment = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": scratch}
        environment["CUDA_VISIBLE_DEVICES"] = ""
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Makes Ray take 127.0.0.1 for its address.

        def start(*command, **options):
            started.append(subprocess.Popen([*ISOLATED, *command], env=environment, **options))
            return started[-1]

        yield start
        for process in started:
            process.kill()
            process.wait()


def writer_of(name, run):
    assert run.poll() is None
    for process in psutil.Process(run.pid).children(recursive=True):
        with suppress(psutil.Error):
            if any(file.path.endswith(name) for file in process.open_files()):
                return process
    return None


def kill_machine(worker):
    """Ray's agent on a machine is the parent of its workers."""
    raylet = next(parent for parent in worker.parents() if parent.name() == "raylet")
    for process in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_a_fleet_that_loses_a_worker_and_a_machine_gives_the_outputs_of_one_machine(
    tmp_path, segment, drive, start_isolated, wait_until
):
    inputs = tmp_path / "in"
    write_bag(inputs / "long", [entry(index, drive[index % 6]) for index in range(80)])
    write_bag(inputs / "short", [entry(0, drive[0])], "ros1")
    write_video(inputs / "clip.mp4", drive)
    Image.fromarray(drive[0]).save(inputs / "good.png")
    (inputs / "bad.png").write_text("no picture")
    assert segment(inputs, "--output", tmp_path / "alone") == 3

    run = start_isolated(*ON_A_CLUSTER, "2", *segment.words(inputs))
    worker = wait_until(lambda: writer_of("/bags/long/long.mcap", run))
    assert worker.cmdline()[0].startswith("ray::")
    worker.kill()
    wait_until(lambda: writer_of("/bags/long/long.mcap", run) != worker)
    kill_machine(wait_until(lambda: writer_of("/bags/long/long.mcap", run)))
    assert run.wait(300) == 3
    assert snapshot(segment.out) == snapshot(tmp_path / "alone")


def test_a_fleet_with_no_working_machine_stops_with_the_reason(tmp_path, segment, drive, start_isolated):
    Image.fromarray(drive[0]).save(tmp_path / "photo.png")
    words = segment.words(tmp_path / "photo.png", "--backend", "tensorrt")
    run = start_isolated(*ON_A_CLUSTER, "1", *words, stderr=subprocess.PIPE, text=True)
    errors = run.communicate(timeout=300)[1]
    assert run.returncode == 1
    assert "The last worker has failed" in errors and "TensorRT" in errors


def test_a_fleet_that_loses_its_last_machine_stops(tmp_path, segment, drive, start_isolated, wait_until):
    bag = write_bag(tmp_path / "long", [entry(index, drive[index % 6]) for index in range(80)])
    run = start_isolated(*ON_A_CLUSTER, "1", *segment.words(bag), stderr=subprocess.PIPE, text=True)
    kill_machine(wait_until(lambda: writer_of("/bags/long/long.mcap", run)))
    assert "The last machine is lost" in run.communicate(timeout=300)[1]
    assert run.returncode == 1


@pytest.mark.parametrize(("option", "variable"), [("local", ""), ("", ""), ("auto", "local")])
def test_it_never_starts_a_cluster(tmp_path, segment, drive, monkeypatch, capsys, option, variable):
    monkeypatch.setattr(pytest.importorskip("ray"), "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setenv("RAY_ADDRESS", variable)
    Image.fromarray(drive[0]).save(tmp_path / "photo.png")
    assert segment(tmp_path / "photo.png", "--ray", option) == 1
    assert "only joins a running cluster" in capsys.readouterr().err


def test_a_missing_cluster_is_one_message(tmp_path, segment, drive, start_isolated):
    Image.fromarray(drive[0]).save(tmp_path / "photo.png")
    run = start_isolated(*segment.words(tmp_path / "photo.png", "--ray", "auto"), stderr=subprocess.PIPE, text=True)
    errors = run.communicate(timeout=120)[1]
    assert run.returncode == 1
    assert "No Ray cluster at auto" in errors and "Traceback" not in errors
