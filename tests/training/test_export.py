import cv2
import numpy as np
import pytest
import torch

from foveanet_ros.cli.main import main
from foveanet_ros.errors import ModelError
from foveanet_ros.export.check import verify
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.decision import Decision
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.runtime.graph import Graph
from foveanet_ros.sample import render


def test_the_shipped_graphs_are_todays_modules(tiny_robust_model):
    assert min(verify(tiny_robust_model, render(0, 333, 210).image).values()) > 0.999


def test_a_difference_from_pytorch_is_caught(tiny_model, monkeypatch):
    decide = Decision.of
    monkeypatch.setattr(Decision, "of", lambda scores: decide(-scores))
    with pytest.raises(ModelError, match="accurate mask"):
        verify(tiny_model, np.zeros((96, 120, 3), np.uint8))


def test_export_calibrates_keeps_every_weight_and_never_overwrites_unasked(tiny_model, tmp_path, capsys):
    for name, picture in {"street": render(0, 160, 120).image, "black": np.zeros((120, 160, 3), np.uint8)}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), picture)
    arguments = ["export", str(tiny_model), "--output", str(tmp_path / "model")]
    assert main([*arguments, "--calibrate", str(tmp_path / "black.png")]) == 1
    assert "no clear frame" in capsys.readouterr().err and not (tmp_path / "model/manifest.json").exists()
    assert main([*arguments, "--calibrate", str(tmp_path / "street.png")]) == 0
    old, new = (Graph(folder / "coarse.onnx").input_ranges for folder in (tiny_model, tmp_path / "model"))
    assert Manifest.load(tmp_path / "model").calibrated and old.keys() == new.keys() and old != new
    before, after = (FoveaNet.load(folder).state_dict() for folder in (tiny_model, tmp_path / "model"))
    assert all(torch.equal(value, after[key]) for key, value in before.items())
    assert main(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err

    (tmp_path / "model/enet.onnx").write_text("mine")
    assert main([*arguments, "--overwrite"]) == 1
    assert "enet.onnx has changed" in capsys.readouterr().err
    assert (tmp_path / "model/enet.onnx").read_text() == "mine"
