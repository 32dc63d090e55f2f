"""No run hands on a bad model in silence."""

import json

import cv2
import numpy as np
import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.datasets.class_file import complete_class
from foveanet_ros.datasets.classes import CAMVID
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.model.modes import trained_modes
from foveanet_ros.training.first_release import load_network
from foveanet_ros.training.recipe import Recipe


def train(recipe, run):
    return main(["train", str(recipe), "--output", str(run)])


def test_a_class_without_pixels_stops_the_run(write_recipe, plain, tmp_path, capsys):
    classes = [entry.model_dump(mode="json") for entry in (*CAMVID, complete_class("cone", 11))]
    for path in (plain / "train/masks").iterdir():
        cv2.imwrite(str(path), np.tile(np.arange(160, dtype=np.uint8) % 11, (96, 1)))
    top = {"classes": classes, "data": {"streets": {"path": str(plain), "val": None}}}
    assert train(write_recipe(top, enet={}), tmp_path / "run") == 1
    assert "no pixel of cone" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_stage_that_ends_worse_says_so_and_keeps_the_better_weights(write_recipe, tmp_path, caplog):
    run = tmp_path / "run"
    assert train(write_recipe(enet={"rate": 0.3}), run) == 0
    assert "enet ended worse than it began" in caplog.text and "Trained" not in caplog.text
    assert (run / "enet.safetensors").read_bytes() == (model_folder(None) / "enet.safetensors").read_bytes()
    assert json.loads((run / "run.json").read_text())["finished"]["enet"]["discarded"]


def test_a_model_declares_only_the_modes_that_learned_its_classes(write_recipe, streets, tmp_path, caplog, capsys):
    top = {"classes": "cityscapes", "data": {"streets": {"path": str(streets / "cityscapes"), "val": None}}}
    run, export = tmp_path / "run", ["export", str(tmp_path / "run"), "--output", str(tmp_path / "model")]
    assert train(write_recipe(top, pen={}), run) == 0
    assert main(export) == 1
    assert "has no mode" in capsys.readouterr().err

    assert train(write_recipe(top, pen={}, enet={}), run) == 0
    assert main(export) == 0
    assert list(Manifest.load(tmp_path / "model").modes) == ["fast"]
    assert "Mode accurate is left out, since fcn never learned" in caplog.text


@pytest.mark.parametrize(("start", "modes"), [("pretrained", ["accurate"]), ("shipped", ["accurate", "fast"])])
def test_a_run_of_the_first_release_is_judged_by_its_recipe(first_release, write_recipe, tmp_path, start, modes):
    run = tmp_path / "run"
    run.mkdir()
    for path in [first_release / "engines/manifest.json", *first_release.glob("engines/*.safetensors")]:
        (run / path.name).symlink_to(path)
    recipe = Recipe.load(write_recipe({"start_from": start}, fcn={}, enet={})).model_dump(mode="json")
    finished = {"fcn": {"steps": 2, "seconds": 1, "losses": [], "before": {}, "after": {}}}
    (run / "run.json").write_text(json.dumps({"format_version": 1, "recipe": recipe, "finished": finished}))
    assert list(trained_modes(load_network(run).manifest)) == modes
