import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from foveanet_ros.cli.main import main
from foveanet_ros.datasets.classes import CAMVID, DataError
from foveanet_ros.datasets.reader import DataSet, Sample
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.sample import Label, render
from foveanet_ros.training.features import FeatureCache, FrozenNetwork
from foveanet_ros.training.pasting import Scene
from foveanet_ros.training.recipe import Recipe
from foveanet_ros.training.run import train
from foveanet_ros.training.workers import Worker

CPU = Worker(torch.device("cpu"))
GROUND = [Label.ROAD, Label.SIDEWALK]


@pytest.mark.parametrize("seed", range(12))
def test_pasting_marks_what_it_covers_and_nothing_else(seed):
    rng = np.random.default_rng(seed)
    shot = render(7 * seed, int(rng.integers(24, 200)), int(rng.integers(24, 150)))
    sample = Sample("street", shot.image, shot.labels)
    scene = Scene(rng, sample, sample, GROUND, horizon=-100)
    before = scene.image.copy()
    for _ in range(8):
        scene.add_look_alike()
    assert not scene.obstacles.any() and np.array_equal(scene.image[~scene.is_ground], before[~scene.is_ground])
    assert not (scene.markings == 1)[~scene.is_ground].any()

    before = scene.image.copy()
    for _ in range(8):
        scene.add_obstacle()
    covered = scene.obstacles > 0.5
    assert np.abs(scene.image - before).max(2)[covered].mean() > 0.04
    assert (scene.emphasis[covered] > 0).all() and not scene.markings[covered].any()
    scene.weather()
    assert scene.image.dtype == np.float32 and 0 <= scene.image.min() <= scene.image.max() <= 1.0001


def test_nothing_is_pasted_without_ground():
    sky = Sample("sky", np.zeros((32, 32, 3), np.uint8), np.zeros((32, 32), np.uint8))
    for sample in (sky, replace(sky, labels=np.full((32, 32), 255, np.uint8))):
        scene = Scene(np.random.default_rng(0), sample, sample, GROUND, horizon=0)
        scene.add_look_alike()
        scene.add_obstacle()
        assert not scene.image.any()


def test_the_cache_resumes_and_cuts_the_same_window_from_every_map(tmp_path):
    made = []

    def make(number):
        made.append(number)
        coarse = torch.arange(30.0).view(1, 1, 5, 6) + 30 * number
        return [(coarse, torch.nn.functional.interpolate(coarse, scale_factor=4))]

    FeatureCache(tmp_path, CPU).fill(2, 1, make)
    cache = FeatureCache(tmp_path, CPU)
    cache.fill(3, 1, make)
    assert made == [0, 1, 2]
    coarse, fine = cache.draw(np.random.default_rng(0), 20, window=(48, 999), stride=16)
    assert coarse.shape == (20, 1, 5, 3) and len(coarse[:, 0, 0, 0].unique()) > 5
    assert torch.equal(fine[..., ::4, ::4], coarse) and torch.equal(fine[..., 3::4, 3::4], coarse)


def test_cached_features_are_the_networks():
    trunk = FoveaNet.load(model_folder(None)).fcn.trunk
    frozen = FrozenNetwork(trunk, lambda image: trunk(image)[:2], CPU)
    image = torch.from_numpy(render(0, 96, 64).image).permute(2, 0, 1)[None] / 64 - 2
    for fast, exact in zip(frozen.run(image), frozen(image), strict=True):
        assert (fast - exact).norm() < 0.03 * exact.norm()


def test_each_head_learns_and_leaves_the_networks_as_they_are(write_recipe, tmp_path):
    plan = {"examples": 8, "steps": 30, "batch": 4, "rate": 0.05, "jaccard": 0, "zoom": [1, 2]}
    top = {"heads": ["obstacles", "context"], "working_sizes": [[192, 96]], "start_from": str(tmp_path / "start")}
    donor = FoveaNet.load(model_folder(None))
    donor.manifest = donor.manifest.model_copy(update={"heads": (), "classes": CAMVID})
    donor.save(tmp_path / "start")
    recipe = write_recipe(top, fcn_head=plan, enet_head=plan, context_head=plan)
    assert main(["train", str(recipe), "--output", str(tmp_path / "run")]) == 0

    for stage in json.loads((tmp_path / "run/run.json").read_text())["finished"].values():
        assert np.mean(stage["losses"][-5:]) < 0.7 * stage["losses"][0]
    for name in ("fcn.safetensors", "enet.safetensors"):
        assert (tmp_path / "run" / name).read_bytes() == (model_folder(None) / name).read_bytes()
    assert Manifest.load(tmp_path / "run").classes[11].name == "obstacle"
    assert not list((tmp_path / "run").rglob("*.cache"))


@pytest.mark.parametrize(
    ("top", "stages", "message"),
    [
        ({}, {"fcn_head": {}}, "needs markings or obstacles in `heads`"),
        ({"heads": ["obstacles"]}, {"fcn_head": {}, "fcn": {}}, "Add a stage fcn_head after it"),
        ({"heads": ["obstacles"], "start_from": "random"}, {"fcn_head": {}}, "has no enet_head"),
        ({"heads": ["context"], "classes": "cityscapes"}, {"pen": {}}, "has no context_head"),
        ({"heads": ["markings"]}, {"fcn_head": {}, "enet_head": {}}, "needs a data set with markings"),
    ],
)
def test_a_head_that_would_be_left_untrained_is_refused(write_recipe, tmp_path, top, stages, message):
    with pytest.raises(DataError, match=message):
        train(Recipe.load(write_recipe(top, **stages)), tmp_path, tmp_path / "run")
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.parametrize(
    ("images", "masks", "markings", "expected"),
    [
        ("val/images", "val/masks", "val/markings", [0, 1, 1, 1]),
        ("val", "valannot", "original_labels/val", [0, 1, 1, 0]),
    ],
)
def test_markings_are_read_from_a_plain_folder_and_from_camvids_own_labels(tmp_path, images, masks, markings, expected):
    for folder, values in (images, [9] * 4), (masks, [3] * 4), (markings, [0, 1, 2, 3]):
        (tmp_path / folder).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / folder / "a.png"), np.array([values], np.uint8))
    (tmp_path / markings / "../classes.txt").write_text("Fence\nLaneMkgsDriv\nLaneMkgsNonDriv\nRoad\n")
    assert DataSet(tmp_path, "val", CAMVID)[0].markings.tolist() == [expected]
