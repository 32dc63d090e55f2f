import numpy as np
import pytest
import torch

from foveanet_ros.cli.main import main
from foveanet_ros.errors import ModelError
from foveanet_ros.export.check import verify
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.sample import render


def test_the_shipped_graphs_are_todays_modules(tiny_robust_model):
    assert min(verify(tiny_robust_model, render(0, 333, 210).image).values()) > 0.999


def test_a_difference_from_pytorch_is_caught(tiny_model, monkeypatch):
    monkeypatch.setattr("foveanet_ros.model.pixels._argmax", lambda scores: scores.argmin(1, keepdim=True).float())
    with pytest.raises(ModelError, match="accurate mask"):
        verify(tiny_model, np.zeros((96, 120, 3), np.uint8))


def test_export_keeps_every_weight_and_never_overwrites_unasked(tiny_model, tmp_path, capsys):
    arguments = ["export", str(tiny_model), "--output", str(tmp_path / "model")]
    assert main(arguments) == 0
    before, after = (FoveaNet.load(folder).state_dict() for folder in (tiny_model, tmp_path / "model"))
    assert all(torch.equal(value, after[key]) for key, value in before.items())
    assert main(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err

    (tmp_path / "model/enet.onnx").write_text("mine")
    assert main([*arguments, "--overwrite"]) == 1
    assert "enet.onnx has changed" in capsys.readouterr().err
    assert (tmp_path / "model/enet.onnx").read_text() == "mine"
