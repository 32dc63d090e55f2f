"""That each row is measured, and on the right work. No test here judges a speed."""

import json
import os
import shlex
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec

import psutil
import pytest

from foveanet_ros.cli.main import main

INTERFACES = "api", "node", "bag"


def needs(module):
    return pytest.mark.skipif(find_spec(module) is None, reason=f"needs {module}: run scripts/test")


def python_that(code):
    """An interpreter that first runs `code`."""
    return shlex.join([sys.executable, "-c", f"import os, sys; {code}; sys.argv.pop(0); exec(sys.argv.pop(1))"])


@pytest.fixture
def benchmark(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def run(options, *more, status=0):
        file = tmp_path / "figures.json"
        common = ["--backend", "cpu", "--precision", "fp32", "--sizes", "120x96", "--seconds", "0.1"]
        arguments = ["benchmark", *common, "--model", str(tiny_model), "--output", str(file), *options.split(), *more]
        assert main(arguments) == status
        return json.loads(file.read_text())

    return run


def test_the_api_the_usual_node_and_a_bag_are_timed(benchmark, capsys):
    report = benchmark("--subjects bag numpy api --mode fast --no-refine")
    api, numpy, _ = report["rows"]
    assert [row["subject"] for row in report["rows"]] == ["api", "numpy", "bag"]
    for row in report["rows"]:
        assert row["frames"] >= 3 and 0 < row["p50_ms"] <= row["p99_ms"] and row["peak_memory_mb"] > 50
    assert list(api["stages"]) == ["prepare", "enet", "obstacles_fast", "mask"]
    assert numpy["agreement_percent"] > 95
    assert f"{api['p50_ms']:.2f}" in capsys.readouterr().out


@needs("torch")
@needs("pydensecrf")
def test_pytorch_gives_the_same_refined_masks_in_both_modes(benchmark):
    without_our_runtime = python_that("sys.modules.update(dict.fromkeys(['openvino', 'rosbags', 'av', 'psutil']))")
    report = benchmark("--subjects api pytorch pydensecrf --refine", "--peer-python", without_our_runtime)
    agreement = [row["agreement_percent"] for row in report["rows"] if row["subject"] == "pytorch"]
    assert len(agreement) == 2 and min(agreement) > 99
    assert all({"pytorch_over_api", "pydensecrf_over_refiner"} < row.keys() for row in report["ratios"])


@needs("foveanet_ros.msg")
def test_h264_is_timed_through_each_interface(benchmark, capsys):
    report = benchmark("--encoding h264 --mode fast --no-refine")
    assert [(row["subject"], row["frames"] >= 3) for row in report["rows"]] == [(name, True) for name in INTERFACES]
    assert "h264 frames" in capsys.readouterr().out
    assert main(["benchmark", "--encoding", "h264", "--subjects", "numpy"]) == 1
    assert "Leave numpy out of --subjects: it takes no video" in capsys.readouterr().err


def test_a_missing_or_crashing_peer_costs_only_its_own_rows(benchmark, capsys):
    report = benchmark(
        "--subjects pytorch numpy pydensecrf --mode fast",
        *("--peer-python", "pytorch=" + python_that("sys.modules['torch'] = None")),
        *("--peer-python", "pydensecrf=" + python_that("os._exit(7)")),
        status=1,
    )
    assert [row["status"] for row in report["rows"]] == ["skipped", "skipped", "measured", "failed"]
    printed = capsys.readouterr().out
    assert "torch is not installed" in printed and "ended with status 7" in printed


def test_the_time_limit_ends_a_stuck_peer(benchmark):
    stuck = python_that("import signal; signal.pause()")
    report = benchmark("--subjects pytorch --time-limit 2", "--peer-python", stuck)
    assert [row["note"] for row in report["rows"]] == ["the time limit was reached"] * 4
    assert not [child for child in psutil.Process().children() if "signal.pause" in " ".join(child.cmdline())]


@needs("foveanet_ros.msg")
def test_the_node_and_the_relay_answer_on_loopback_whatever_the_environment_says(benchmark, monkeypatch):
    domain = str(1 + os.getpid() % 100)
    monkeypatch.setenv("ROS_DOMAIN_ID", domain)
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF")
    monkeypatch.setenv("ROS_DISCOVERY_SERVER", "127.0.0.1:1")
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_of_another_vendor")
    addresses, domains, done = set(), set(), threading.Event()

    def watch():
        while not done.wait(0.05):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    for connection in child.net_connections("udp"):
                        addresses.add(connection.laddr.ip)
                        domains.add((connection.laddr.port - 7400) // 250)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        rows = benchmark("--subjects node relay --mode fast --refine")["rows"]
    finally:
        done.set()
        watcher.join()
    assert [(row["subject"], row["dropped_percent"]) for row in rows] == [("node", 0), ("relay", 0)]
    assert addresses - {"239.255.0.1"} == {"127.0.0.1"}  # DDS's discovery group, which it joins on loopback.
    assert int(domain) not in domains and 0 not in domains and domains & set(range(1, 102))


@needs("foveanet_ros.msg")
def test_every_frame_of_several_cameras_is_answered_or_counted_as_dropped(benchmark):
    (row,) = benchmark("--cameras 2 --seconds 0.5")["rows"]
    assert (row["mode"], row["refine"]) == ("accurate", True)
    assert row["dropped_percent"] == pytest.approx(100 * (1 - row["frames"] / 30))
