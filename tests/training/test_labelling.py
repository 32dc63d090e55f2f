import shutil

import numpy as np
import pytest
import torch

from foveanet_ros.cli.main import main
from foveanet_ros.datasets.classes import CAMVID, VOID
from foveanet_ros.datasets.reader import DataSet, Sample
from foveanet_ros.media.video_writer import VideoWriter
from foveanet_ros.sample import render
from foveanet_ros.training.labelling import Unlabelled, label, outside_boxes
from foveanet_ros.training.recipe import Recipe, find_recipe
from foveanet_ros.training.teacher import Description
from foveanet_ros.training.workers import Worker

SMALL_TEACHER = {"start_from": "random", "teacher": {"transformer": "test_vit", "detail": "resnet10t"}}


def test_a_teacher_is_trained_labels_drives_and_teaches(write_recipe, plain, tmp_path):
    recipe = write_recipe(SMALL_TEACHER, teacher={"steps": 60, "rate": 0.005, "vary": 0, "zoom": [0.8, 1.1]})
    teacher, taught = tmp_path / "teacher", tmp_path / "taught"
    images = shutil.copytree(plain / "train/images", tmp_path / "Fahrt über #1")
    options = ["--teacher", str(teacher), "--output", str(taught)]
    assert main(["label", str(images), str(plain), "--recipe", str(recipe), *options]) == 0

    dataset, truth = DataSet(taught, "train", CAMVID), DataSet(plain, "train", CAMVID)[0]
    assert len(dataset) == 4
    sample = dataset[2]
    assert (sample.image == truth.image).all()
    assert (sample.labels == truth.labels).mean() > 0.5

    student = write_recipe({"data": {"streets": {"path": "taught", "val": None}}}, enet={})
    assert main(["train", str(student), "--output", str(tmp_path / "student")]) == 0

    with VideoWriter(tmp_path / "drive.mp4") as video:
        for index in range(10):
            video.write(render(index, 160, 96).image, index * 10**8)
    options = ["--teacher", str(teacher), "--output", str(tmp_path / "more"), "--every", "0.39"]
    assert main(["label", str(tmp_path / "drive.mp4"), *options]) == 0
    assert [sample.name[-1] for sample in DataSet(tmp_path / "more", "train", CAMVID)] == ["0", "4", "8"]

    (tmp_path / "broken.png").write_text("no picture")
    options = ["--teacher", str(teacher), "--output", str(tmp_path / "partly")]
    assert main(["label", str(tmp_path / "drive.mp4"), str(tmp_path / "broken.png"), *options]) == 1
    assert len(DataSet(tmp_path / "partly", "train", CAMVID)) == 1


class Undecided(torch.nn.Module):
    """Where a frame is bright: road 60%, sidewalk 40%. Where it is dark, it has no idea."""

    def __init__(self):
        super().__init__()
        recipe = Recipe.load(find_recipe("teacher"))
        self.description = Description(manifest=recipe.manifest(), parts=recipe.teacher)

    def forward(self, images):
        return torch.tensor([1e-9] * 3 + [0.6, 0.4] + [1e-9] * 6).log().view(-1, 1, 1) * (images[:, :1] > 0)


def test_the_two_best_classes_are_stored_and_unsure_pixels_are_void(tmp_path):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:, :24] = 255
    assert label(Undecided(), [Unlabelled(Sample("a", image))], tmp_path, Worker(torch.device("cpu"))) == 1
    sample = DataSet(tmp_path, "train", CAMVID)[0]
    assert (sample.labels[:, :20] == 3).all() and (sample.labels[:, 28:] == VOID).all()
    assert sample.doubts[0, 0].tolist() == [4, pytest.approx(0.4 * 255, abs=2)]


def test_road_users_need_a_box_of_their_own_class():
    labels = np.full((10, 60), 8, np.uint8)
    labels[:, 50:] = 3
    stray = outside_boxes(labels, np.array([[8, 0, 0, 10, 10], [9, 30, 0, 40, 10]], np.float32), [8, 9])
    assert np.flatnonzero(stray[0]).tolist() == list(range(14, 50))


def test_wrong_folders_are_refused(plain, tmp_path, capsys):
    assert main(["label", str(plain), "--teacher", str(tmp_path), "--output", str(plain)]) == 1
    assert "is not empty" in capsys.readouterr().err
    assert main(["label", str(plain), "--teacher", str(tmp_path), "--output", str(tmp_path / "new")]) == 1
    assert "teacher.safetensors is missing" in capsys.readouterr().err
