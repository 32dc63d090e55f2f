"""From a rendered data set in Cityscapes' layout, through train, export and evaluate, to a running node."""

import json

import numpy as np
import pytest
import yaml

from foveanet_ros.cli.main import main
from foveanet_ros.sample import render, write_cityscapes
from foveanet_ros.topics import CLASSES
from foveanet_ros.training.recipe import find_recipe

ROAD, SKY = 0, 10


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("training")
    write_cityscapes(root / "cityscapes", train=6, val=3, width=192, height=96)
    return root


def foveanet(*words):
    assert main(list(map(str, words))) == 0


def make_model(root, name, preset, steps, val="val"):
    """Trains a shipped recipe from random weights, at a tiny size. Stages that `steps` leaves out are dropped."""
    recipe = yaml.safe_load(find_recipe(preset).read_text()) | {"start_from": "random", "working_sizes": [[192, 96]]}
    recipe["data"]["cityscapes"]["val"] = val
    tiny = {"epochs": None, "batch": 2, "crop": [96, 96], "vary": 0, "mix": 0}
    recipe["stages"] = {stage: recipe["stages"][stage] | tiny | plan for stage, plan in steps.items()}
    (root / f"{name}.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
    foveanet("train", root / f"{name}.yaml", "--output", root / f"{name}-run")
    foveanet("export", root / f"{name}-run", "--output", root / name)
    return root / name


@pytest.fixture(scope="module")
def trained(root):
    parsing = {"steps": 40, "rate": 0.01, "backbone_rate": 0.002, "zoom": [0.9, 1.1]}
    heads = {"pen": {"steps": 4}, "detector": {"steps": 4}, "refiners": {"steps": 2}, "plain-crfs": {"steps": 1}}
    return make_model(root, "trained", "cityscapes", {"fcn": parsing, "enet": parsing, **heads})


def miou(root, model, mode):
    output = root / f"{model.name}-{mode}"
    options = ["--model", model, "--mode", mode, "--backend", "cpu", "--precision", "fp32"]
    foveanet("evaluate", root / "cityscapes", "--output", output, *options)
    scores = json.loads((output / "scores.json").read_text())
    return scores["methods"][scores["published"]]["class_iou"]


def test_the_loss_falls_and_the_result_beats_an_untrained_model(root, trained):
    record = json.loads((root / "trained-run" / "run.json").read_text())["finished"]
    for stage, mode in ("fcn", "accurate"), ("enet", "fast"):
        losses = record[stage]["losses"]
        assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])
        assert miou(root, trained, mode) > record[stage]["before"]["cityscapes mIoU"] + 5


def published(probe, node, bridge):
    """The node's class names, and its refined mask of a frame from the val street."""
    from rclpy.qos import DurabilityPolicy, QoSProfile

    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    lists = probe.listen(f"/{node.name}/classes", CLASSES, latched)
    mask = probe.camera(node).segment(render(0, 192, 96, seed=1).image, "segmentation_refined")
    return [entry.name for entry in probe.wait(lambda: lists)[0].classes], bridge.imgmsg_to_cv2(mask)


def test_the_node_publishes_the_19_classes(probe, start_node, bridge, trained):
    names, mask = published(probe, start_node(model=str(trained)), bridge)
    assert (len(names), names[ROAD], names[SKY]) == (19, "road", "sky")
    assert (mask[-8:, 80:112] == ROAD).mean() > 0.9 and (mask[:8] == SKY).any()


def test_the_papers_preset_trains_exports_and_runs_in_the_node(probe, start_node, bridge, root):
    model = make_model(root, "paper", "paper", {"pen": {"steps": 1}, "fcn": {"steps": 1}}, val=None)
    names, mask = published(probe, start_node(model=str(model)), bridge)
    assert len(names) == 19 and mask.shape == (96, 192) and mask.max() < 19
