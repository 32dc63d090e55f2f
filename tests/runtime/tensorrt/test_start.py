"""A computer on which TensorRT cannot run says why."""

import re
import runpy
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from foveanet_ros import Segmenter, Settings
from foveanet_ros.cli.main import main
from foveanet_ros.errors import BackendError
from foveanet_ros.runtime.tensorrt import library
from foveanet_ros.runtime.tensorrt.device import open_device

pytestmark = pytest.mark.emulated
ROOT = Path(__file__).resolve().parents[3]


@pytest.mark.parametrize(
    ("computer", "cause"),
    [
        ({"tensorrt_cuda": 13000}, "cannot start CUDA (CUDA initialization failure"),
        ({"devices": 0}, "No usable NVIDIA"),
    ],
)
def test_backend_auto_takes_the_cpu_and_backend_tensorrt_fails(emulator, tiny_model, caplog, computer, cause):
    emulator.set(**computer)
    assert Segmenter(Settings(model=tiny_model)).backend == "cpu"
    assert cause in caplog.text
    with pytest.raises(BackendError) as caught:
        Segmenter(Settings(model=tiny_model, backend="tensorrt"))
    assert cause in str(caught.value)


def test_a_jetson_is_never_told_to_take_tensorrt_from_pip(emulator, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setattr(library, "JETSON_RELEASE", tmp_path)
    with pytest.raises(BackendError, match="apt install nvidia-jetpack") as caught:
        open_device()
    assert "pip install" not in str(caught.value)


@pytest.mark.parametrize(
    ("fault", "status", "text"),
    [(None, 0, "built and ran a tiny engine"), ("swap", 1, "wrong numbers"), ("unbuildable", 1, "any implementation")],
)
def test_the_doctor_builds_and_runs_an_engine(emulator, tiny_model, capsys, fault, status, text):
    emulator.spoil("y" if fault else "nothing", fault)
    assert main(["doctor", "--backend", "tensorrt", "--model", str(tiny_model)]) == status
    assert text in capsys.readouterr().out


def test_each_extra_keeps_to_one_cuda_and_leaves_a_jetsons_tensorrt_alone(monkeypatch):
    package = {}
    monkeypatch.setattr("setuptools.setup", package.update)
    monkeypatch.chdir(ROOT)
    runpy.run_path("setup.py")
    for extra, cuda in (("tensorrt", 12), ("tensorrt-cu13", 13)):
        needs = {need.name: need for need in map(Requirement, package["extras_require"][extra])}
        assert needs.keys() == {"cuda-bindings", "pycuda", f"tensorrt-cu{cuda}"}
        assert list(needs["cuda-bindings"].specifier.filter(["12.9", "13.0"])) == [{12: "12.9", 13: "13.0"}[cuda]]
        assert not needs[f"tensorrt-cu{cuda}"].marker.evaluate({"platform_machine": "aarch64"})


def test_the_systemd_unit_restarts_the_vehicles_launch_for_ever():
    unit = ConfigParser(strict=False, interpolation=None)
    unit.read(ROOT / "config" / "foveanet.service")
    assert (unit["Service"]["Restart"], unit["Unit"]["StartLimitIntervalSec"]) == ("on-failure", "0")
    assert (ROOT / "launch" / re.search(r"ros2 launch foveanet_ros (\S+)", unit["Service"]["ExecStart"])[1]).is_file()
