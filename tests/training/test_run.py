import json
import os
import shutil
import socket
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from foveanet_ros.cli.main import main
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.training import loop, refiners
from foveanet_ros.training.frames import Frames
from foveanet_ros.training.parsing import ENetStage
from foveanet_ros.training.perspective import PENStage
from foveanet_ros.training.recipe import Recipe, find_recipe
from foveanet_ros.training.workers import Worker

pytestmark = pytest.mark.usefixtures("keeping_every_stage")


def train(recipe, run, *options):
    return main(["train", str(recipe), "--output", str(run), *options])


def finished(run):
    return json.loads((run / "run.json").read_text())["finished"]


def same(first, second, part):
    return (first / f"{part}.safetensors").read_bytes() == (second / f"{part}.safetensors").read_bytes()


@pytest.mark.parametrize("optimiser", ["muon", "sgd"])
def test_an_interrupted_run_ends_as_one_that_was_not(write_recipe, tmp_path, monkeypatch, optimiser):
    recipe = write_recipe(pen={}, enet={"steps": 6, "optimiser": optimiser, "mix": 0.5})
    assert train(recipe, tmp_path / "whole") == 0

    draw, drawn = ENetStage.draw, []

    def interrupted_once(*arguments):
        drawn.append(arguments[-1])
        if len(drawn) == 5:
            raise KeyboardInterrupt
        return draw(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(ENetStage, "draw", interrupted_once)
    assert train(recipe, tmp_path / "broken") == 130
    assert train(recipe, tmp_path / "broken") == 0
    assert drawn == pytest.approx(np.array([0, 1, 2, 3, 4, 4, 5]) / 6)
    assert same(tmp_path / "whole", tmp_path / "broken", "enet")
    assert finished(tmp_path / "whole")["enet"]["before"] == finished(tmp_path / "broken")["enet"]["before"]


def test_a_stage_changes_only_its_own_part_and_draws_curves(write_recipe, tmp_path):
    run, shipped = tmp_path / "run", model_folder(None)
    assert train(write_recipe(pen={}, detector={}, enet={}), run, "--stages", "pen", "detector") == 0
    assert [part for part in ("fcn", "enet", "pen", "detector") if not same(run, shipped, part)] == ["pen", "detector"]
    curves = EventAccumulator(str(run / "curves" / "pen")).Reload()
    assert [point.value for point in curves.Scalars("loss")] == pytest.approx(finished(run)["pen"]["losses"])


@pytest.mark.parametrize("baseline", [False, True])
def test_val_frames_reach_only_the_plain_crfs(write_recipe, tmp_path, monkeypatch, baseline):
    splits, cut = set(), refiners.cut

    def watched(crops, size):
        splits.update(len(crop.frames) for crop in crops)
        return cut(crops, size)

    monkeypatch.setattr(refiners, "cut", watched)
    groups = {"hierarchy": [list(group) for group in Manifest.load(model_folder(None)).hierarchy]}
    assert train(write_recipe(groups, refiners={"baseline": baseline, "rate": 0.1}), tmp_path / "run") == 0
    before, after = (FoveaNet.load(folder).refiners.state_dict() for folder in (model_folder(None), tmp_path / "run"))
    changed = {name.partition(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert splits == {2 if baseline else 4}  # The lengths of val and train.
    assert changed == ({"plain_accurate", "plain_fast"} if baseline else {"perspective", "hierarchy"})


def test_the_baseline_needs_a_val_split(write_recipe, streets, tmp_path, capsys):
    data = {"data": {"streets": {"path": str(streets / "cityscapes"), "val": None}}}
    assert train(write_recipe(data, refiners={"baseline": True}), tmp_path / "run") == 1
    assert "tunes on val" in capsys.readouterr().err


def test_seconds_and_epochs_end_a_stage(write_recipe, tmp_path):
    recipe = write_recipe(pen={"steps": 10**6, "seconds": 1e-6}, detector={"steps": None, "epochs": 1.5})
    assert train(recipe, tmp_path / "run") == 0
    assert [outcome["steps"] for outcome in finished(tmp_path / "run").values()] == [loop.UNTIMED_STEPS + 1, 3]


def test_data_sets_mix_and_all_faults_are_named_before_training(write_recipe, plain, streets, tmp_path, capsys):
    sources = {"streets": {"path": str(streets / "cityscapes")}, "plain": {"path": "plain", "val": None}}
    recipe = write_recipe({"data": sources}, pen={}, enet={"data": {"streets": 1, "plain": 1}})
    assert train(recipe, tmp_path / "good") == 0
    for name in "ab":
        cv2.imwrite(str(plain / f"train/masks/{name}.png"), np.full((96, 160), 77, np.uint8))
    assert train(recipe, tmp_path / "bad") == 1
    message = capsys.readouterr().err
    assert "a.png holds the label 77" in message and "b.png holds the label 77" in message
    assert not (tmp_path / "bad").exists()


def test_nothing_is_overwritten(write_recipe, tmp_path, capsys):
    run = tmp_path / "run"
    assert train(write_recipe(pen={}), tmp_path) == 1
    assert "neither empty nor a training run" in capsys.readouterr().err
    assert train(write_recipe(pen={}), run) == 0
    weights = (run / "pen.safetensors").read_bytes()
    assert train(write_recipe(pen={"rate": 0.1}), run) == 1
    assert "stage pen changed" in capsys.readouterr().err
    assert train(write_recipe(pen={}, detector={}), run) == 0
    assert list(finished(run)) == ["pen", "detector"] and (run / "pen.safetensors").read_bytes() == weights


@pytest.mark.parametrize("has_checksums", [True, False])  # Release 0.1.0 kept none.
def test_a_resumed_run_leaves_the_users_files(write_recipe, tmp_path, capsys, has_checksums):
    run, recipe = tmp_path / "run", write_recipe(pen={}, detector={}, teacher={})
    assert train(recipe, run, "--stages", "pen") == 0
    if not has_checksums:
        shutil.rmtree(run / ".foveanet")
    (run / "detector.partial").write_text("mine")
    assert train(recipe, run, "--stages", "detector") == 0
    (run / "teacher.safetensors").write_text("mine")
    assert train(recipe, run) == 1
    assert "teacher.safetensors is not foveanet's" in capsys.readouterr().err
    assert (run / "detector.partial").read_text() == (run / "teacher.safetensors").read_text() == "mine"


def test_a_stage_that_diverges_leaves_the_weights_alone(write_recipe, tmp_path, capsys):
    assert train(write_recipe(enet={"rate": 1e30, "optimiser": "sgd", "steps": 4}), tmp_path / "run") == 1
    assert "Lower `rate`" in capsys.readouterr().err
    assert same(tmp_path / "run", model_folder(None), "enet")


def test_another_class_list_keeps_the_weights_of_each_class_by_name(write_recipe, tmp_path):
    assert train(write_recipe({"classes": "cityscapes"}, pen={}), tmp_path / "run") == 0
    new, shipped = FoveaNet.load(tmp_path / "run"), FoveaNet.load(model_folder(None))
    assert new.fcn.coarse.classify.out_channels == 19
    assert torch.equal(new.fcn.coarse.reduce[0].weight, shipped.fcn.coarse.reduce[0].weight)
    assert torch.equal(new.fcn.coarse.classify.weight[0], shipped.fcn.coarse.classify.weight[3])  # Road.


def test_an_unknown_backbone_is_named(write_recipe, tmp_path, capsys):
    recipe = write_recipe({"start_from": "random", "architecture": {"backbone": "resnet19"}}, pen={})
    assert train(recipe, tmp_path / "run") == 1
    assert "resnet19" in capsys.readouterr().err


def test_two_workers_share_the_epochs(write_recipe, streets, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    unscored = {"data": {"streets": {"path": str(streets / "cityscapes"), "val": None}}}
    recipe = write_recipe(unscored, enet={"steps": None, "epochs": 3}, pen={"steps": None, "seconds": 0.2})
    run = tmp_path / "run"
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, *launcher, "-m", "foveanet_ros", "train", recipe, "--output", run]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(command, env=environment, check=True, timeout=600)
    assert finished(run)["enet"]["steps"] == 3  # 3 epochs of 4 frames, at 2 frames for each worker.
    assert not same(run, model_folder(None), "enet") and not same(run, model_folder(None), "pen")


@pytest.mark.data
def test_the_shipped_pens_window_holds_87_percent_of_small_boxes(data, tmp_path):
    recipe, worker = Recipe.load(find_recipe("foveanet")), Worker(torch.device("cpu"))
    val = {"bdd100k": Frames(recipe.data["bdd100k"].open(data, "val", recipe.classes), worker)}
    plan = recipe.stages["pen"].model_copy(update={"batch": 1})
    stage = PENStage(FoveaNet.load(model_folder(None)), recipe, plan, {}, val, worker, tmp_path)
    assert stage.validate()["bdd100k small objects in the fovea"] >= 87


def test_keep_averages_the_start_into_the_result(write_recipe, tmp_path):
    for name, keep in ("plain", 0), ("kept", 0.25):
        assert train(write_recipe(pen={"keep": keep}), tmp_path / name) == 0
    start, plain, kept = (
        FoveaNet.load(folder).pen.head.classify.bias
        for folder in (model_folder(None), tmp_path / "plain", tmp_path / "kept")
    )
    assert plain != start
    torch.testing.assert_close(kept, 0.75 * plain + 0.25 * start)


def test_a_loss_that_runs_away_stops_the_stage(write_recipe, tmp_path, monkeypatch, capsys):
    loss, growth = PENStage.loss, iter(10.0 ** np.arange(20))
    monkeypatch.setattr(PENStage, "loss", lambda *arguments: loss(*arguments) + next(growth))
    assert train(write_recipe(pen={"steps": 12}), tmp_path / "run") == 1
    assert "The loss became 1e+06 by step 7" in capsys.readouterr().err
