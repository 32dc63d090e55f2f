import json
import shutil

import cv2
import numpy as np
import onnx
import pytest
import torch

from foveanet_ros.adapting import adaptation
from foveanet_ros.cli.main import main
from foveanet_ros.export.check import verify
from foveanet_ros.importing.operators import check_operators
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.sample import Label, render

SIZE = 168, 96
CONE = 11


def street(index, seed=1):
    """A rendered frame and its labels, with a magenta box on the road."""
    shot = render(12 * index, *SIZE, seed)
    image, labels = shot.image.copy(), shot.labels.copy()
    labels[labels > Label.CYCLIST] = 255
    left, top = np.random.default_rng([seed, index]).integers((20, 56), (120, 72))
    box = np.s_[top : top + 20, left : left + 24]
    image[box], labels[box] = (255, 0, 255), CONE
    return image, labels


def write_labels(root, names, relabel=lambda labels: labels, frames=8):
    for kind in "images", "masks":
        (root / "train" / kind).mkdir(parents=True)
    for index in range(frames):
        image, labels = street(index)
        cv2.imwrite(str(root / f"train/images/{index}.png"), image[..., ::-1])
        cv2.imwrite(str(root / f"train/masks/{index}.png"), relabel(labels).astype(np.uint8))
    (root / "classes.txt").write_text("\n".join(names))
    return root


def only(*class_ids):
    """Keeps those classes, numbered from 0."""
    table = np.full(256, 255)
    table[list(class_ids)] = range(len(class_ids))
    return lambda labels: table[labels]


def adapt(labels, model, output, *options):
    return main(["adapt", str(labels), "--model", str(model), "--output", str(output), *options])


@torch.no_grad()
def masks(model, image):
    """From PyTorch, which needs no compiling. A test below holds the graphs to it."""
    network, layout = FoveaNet.load(model), Layout.fit(*SIZE, [SIZE])
    modes = Manifest.load(model).modes
    return {mode: EagerPipeline(network, layout, mode)(torch.from_numpy(image)).numpy() for mode in modes}


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def with_cones(tiny_robust_model, tmp_path_factory):
    """Adapted from frames in which nothing but the cones is labelled."""
    folder = tmp_path_factory.mktemp("cones")
    labels = write_labels(folder / "labels", ["cone"], only(CONE))
    assert adapt(labels, tiny_robust_model, folder / "model", "--steps", "60") == 0
    return folder / "model"


def test_every_mode_learns_a_new_class_and_keeps_the_others(with_cones, tiny_robust_model):
    image, labels = street(30)
    parent = Manifest.load(tiny_robust_model)
    before, after = masks(tiny_robust_model, image), masks(with_cones, image)
    assert list(after) == list(before)
    for mode, mask in after.items():
        assert iou(mask == len(parent.classes), labels == CONE) > 0.6
        assert (mask == before[mode])[labels != CONE].mean() > 0.97


def test_the_model_keeps_its_parents_ids_networks_origin_and_terms(with_cones, tiny_robust_model):
    parent, child = Manifest.load(tiny_robust_model), Manifest.load(with_cones)
    assert child.classes[:-1] == parent.classes and child.classes[-1].name == "cone"
    assert child.origin[:-1] == parent.origin and "adapted to labels" in child.origin[-1]
    assert child.calibrated and child.terms == parent.terms != ()
    assert child.checksums["fcn.safetensors"] == parent.checksums["fcn.safetensors"]
    assert (with_cones / "adaptation.html").read_text().count("<img") >= 9


def test_the_graphs_match_pytorch_and_suit_tensorrt(with_cones):
    assert min(verify(with_cones, street(31)[0]).values()) > 0.995
    for name in "adapt_accurate_0", "adapt_fast_0", "mask", "confidence":
        check_operators(onnx.load(with_cones / f"{name}.onnx"))


def test_a_mode_that_got_worse_is_not_shipped_and_earlier_classes_last(with_cones, tmp_path, monkeypatch, caplog):
    @torch.no_grad()
    def all_sky(adapter, *_):
        adapter.classify.bias[:4] = 100

    monkeypatch.setattr(adaptation, "choose_strength", all_sky)
    parent = shutil.copytree(with_cones, tmp_path / "parent")
    manifest = Manifest.load(parent)
    manifest.model_copy(update={"modes": {"fast": manifest.modes["fast"]}}).save(parent)
    labels = write_labels(tmp_path / "labels", ["road"], only(Label.ROAD), frames=3)
    assert adapt(labels, parent, tmp_path / "model", "--steps", "1") == 0
    assert "Mode fast did not improve" in caplog.text
    image = street(30)[0]
    assert np.array_equal(masks(tmp_path / "model", image)["fast"], masks(parent, image)["fast"])


def test_a_model_of_the_first_release_learns_from_labels_that_merge_its_classes(first_release, tmp_path):
    parent = shutil.copytree(first_release / "engines", tmp_path / "parent")
    fields = json.loads((parent / "manifest.json").read_text())
    (parent / "manifest.json").write_text(json.dumps(fields | {"working_sizes": [SIZE]}))

    def merged(labels):
        return np.select([labels == Label.ROAD, np.isin(labels, [8, 9, 10]), labels == 255], [0, 1, 255], 2)

    labels = write_labels(tmp_path / "labels", ["road", "movable", "undrivable"], merged)
    assert adapt(labels, parent, tmp_path / "model", "--steps", "60") == 0
    image, truth = street(30)
    before, after = masks(parent, image), masks(tmp_path / "model", image)
    assert len(Manifest.load(tmp_path / "model").classes) == 11
    for mode, mask in after.items():
        assert iou(mask == Label.ROAD, truth == Label.ROAD) > iou(before[mode] == Label.ROAD, truth == Label.ROAD)
        assert iou(mask == Label.SKY, before[mode] == Label.SKY) > 0.85


def test_what_cannot_be_adapted_is_refused_before_any_work(tiny_model, tmp_path, capsys):
    labels, output = (
        write_labels(tmp_path / "labels", ["background", "road"], np.zeros_like, 3),
        tmp_path / "model",
    )
    assert adapt(labels, tiny_model, output) == 1
    assert "no pixel of any class" in capsys.readouterr().err

    imported = tmp_path / "imported"
    imported.mkdir()
    Manifest.load(tiny_model).model_copy(update={"name": "segformer", "architecture": None}).save(imported)
    assert adapt(labels, imported, output) == 1
    assert "segformer is an imported network" in capsys.readouterr().err
    assert not output.exists()

    assert adapt(labels, tiny_model, labels) == 1
    assert "is not empty" in capsys.readouterr().err
