import cv2
import numpy as np
import pytest
import yaml

from foveanet_ros.sample import Label, render, write_cityscapes


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    """A folder that holds a tiny rendered data set, `cityscapes`."""
    root = tmp_path_factory.mktemp("streets")
    write_cityscapes(root / "cityscapes", train=4, val=2, width=192, height=96)
    return root


@pytest.fixture
def plain(tmp_path):
    """A plain folder of two rendered frames in CamVid's classes, `a` and `b`."""
    root = tmp_path / "plain"
    for index, name in enumerate("ab"):
        shot = render(30 * index, 160, 96)
        labels = np.where(shot.labels == Label.OBSTACLE, 255, shot.labels)
        for kind, pixels in ("images", shot.image[..., ::-1]), ("masks", labels):
            (root / "train" / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(root / "train" / kind / f"{name}.png"), pixels)
    return root


@pytest.fixture
def write_recipe(tmp_path, streets):
    """`write_recipe(enet={"steps": 3})` gives the file of a tiny recipe with those stages."""

    def write(top=(), **stages):
        tiny = {"data": {"streets": 1}, "steps": 2, "batch": 2, "crop": [96, 64]}
        fields = {
            "name": "tiny",
            "classes": "camvid",
            "start_from": "shipped",
            "working_sizes": [[192, 96]],
            "data": {"streets": {"path": str(streets / "cityscapes")}},
            "stages": {name: tiny | plan for name, plan in stages.items()},
        }
        path = tmp_path / "recipe.yaml"
        path.write_text(yaml.safe_dump(fields | dict(top), sort_keys=False))
        return path

    return write


@pytest.fixture
def keeping_every_stage(monkeypatch):
    """Whether a few steps help is chance. Tests of other things need their weights either way."""
    monkeypatch.setattr("foveanet_ros.training.run._is_worse", lambda after, before: False)
