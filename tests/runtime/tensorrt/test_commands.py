"""`segment`, `verify` and `build-engines` on the shipped graphs, through the TensorRT runtime."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.cli import verify
from foveanet_ros.cli.main import main
from foveanet_ros.sample import write_drive
from tests.emulator.fixtures import CAMERA_SIZE

pytestmark = pytest.mark.emulated
on_one_version = pytest.mark.parametrize("tensorrt_version", ["10.3.0"])
SIZE = "{}x{}".format(*CAMERA_SIZE)


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    return write_drive(tmp_path_factory.mktemp("drive"), frames=4, width=CAMERA_SIZE[0], height=CAMERA_SIZE[1])


@pytest.fixture
def foveanet(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: main([*map(str, arguments), "--model", str(tiny_model)])


def read_report():
    return json.loads(Path("foveanet-verify.json").read_text())


def spoil_the_mask(emulator):
    for path in emulator.cache.rglob("mask-*.engine"):
        path.unlink()
    emulator.spoil("mask", "shift")


def test_segment_gets_the_cpus_masks(emulator_with_engines, foveanet, drive, tmp_path):
    assert foveanet("build-engines", SIZE, "--mode", "auto") == 0
    assert foveanet("segment", *drive, "-o", "gpu", "--backend", "tensorrt") == 0
    assert not emulator_with_engines.calls
    assert foveanet("segment", *drive, "-o", "cpu", "--backend", "cpu", "--precision", "fp32") == 0
    for image in drive:
        ours, reference = (cv2.imread(f"{folder}/masks/{image.stem}.png") for folder in ("gpu", "cpu"))
        assert (ours == reference).all(2).mean() >= 0.995


@on_one_version
def test_segment_writes_no_mask_of_a_wrong_engine(emulator_with_engines, foveanet, drive, tmp_path, capsys):
    spoil_the_mask(emulator_with_engines)
    assert foveanet("segment", *drive, "-o", "out", "--backend", "tensorrt", "--mode", "fast", "--no-refine") == 1
    assert "is refused" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.png"))


def test_segment_stops_at_a_fatal_error(emulator_with_engines, foveanet, drive, tmp_path, capsys):
    emulator_with_engines.set(fatal_file=str(tmp_path))
    assert foveanet("segment", *drive, "-o", "out", "--mode", "fast", "--no-refine") == 1
    assert capsys.readouterr().err.count("only in a new process") == 1
    assert not list(tmp_path.rglob("*.png"))


def test_verify_passes_in_every_mode_on_a_recording(emulator_with_engines, foveanet, drive, tiny_model, capsys):
    assert foveanet("verify", drive[0].parent, "--frames", 2) == 0
    report, printed = read_report(), capsys.readouterr().out
    assert report["passed"]
    assert emulator_with_engines.version in report["gpu"]
    assert [mode["mode"] for mode in report["modes"]] == list(Segmenter(Settings(model=tiny_model)).manifest.modes)
    for mode in report["modes"]:
        assert mode["frames"] == 2
        assert min(mode["equal_pixels"].values()) >= 0.995
        assert all(step["seconds"] > 0 and step["step"]["graph"] in printed for step in mode["steps"])


@on_one_version
def test_verify_names_a_wrong_stage(emulator_with_engines, foveanet, capsys):
    spoil_the_mask(emulator_with_engines)
    assert foveanet("verify", "--size", SIZE, "--mode", "fast") == 1
    report = read_report()
    (mode,) = report["modes"]
    assert not report["passed"]
    assert {step["step"]["graph"] for step in mode["steps"] if not step["passed"]} == {"mask"}
    assert any("built again in fp32" in warning for warning in report["warnings"])
    assert "WRONG" in capsys.readouterr().out


@on_one_version
def test_verify_without_a_gpu_says_why_and_needs_no_pytorch(emulator, tmp_path):
    emulator.set(devices=0)
    program = "import sys; sys.modules['torch'] = None; from foveanet_ros.cli.main import main; sys.exit(main())"
    ended = subprocess.run([sys.executable, "-c", program, "verify"], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "No usable NVIDIA GPU" in ended.stderr
    assert "No usable NVIDIA GPU" in (tmp_path / "foveanet-verify.json").read_text()


@on_one_version
def test_verify_passes_on_an_imported_network(emulator, tmp_path, monkeypatch, caplog):
    from tests.importing import networks, test_import

    function, example, exporter, options = networks.FORMS["segformer"]
    assert test_import.run_import(networks.export(tmp_path / "mine.onnx", function, example, **exporter), *options) == 0
    emulator.set(rounding=True)
    monkeypatch.chdir(tmp_path)
    assert main(["verify", "--model", "model"]) == 0
    assert "fp32" not in caplog.text


def test_verify_spreads_its_frames_and_keeps_to_one_size(tmp_path):
    for index in range(12):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.full((5 if index == 4 else 6, 8, 3), index, np.uint8))
    (tmp_path / "0.png").write_bytes(b"damaged")
    ((size, pictures),) = verify._read_pictures(tmp_path, most=3).items()
    assert (size, [picture.max() for picture in pictures]) == ((8, 6), [1, 5, 9])
