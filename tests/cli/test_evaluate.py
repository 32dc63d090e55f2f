import json
import shutil

import cv2
import numpy as np
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.cli.main import main
from foveanet_ros.evaluation.methods import ABLATION
from foveanet_ros.sample import render

NAMES = "a<script>&", "b", "c"
SIZE = 240, 180


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """A plain folder. `val` has masks and instances, `boxed` only boxes, and `bare` nothing."""
    root = tmp_path_factory.mktemp("drive")
    for folder in ("val/images", "val/masks", "val/instances", "depth", "boxed/boxes"):
        (root / folder).mkdir(parents=True)
    for index, name in enumerate(NAMES):
        shot = render(30 * index, *SIZE)
        for kind, pixels in ("images", shot.image[..., ::-1]), ("masks", shot.labels), ("instances", shot.instances):
            cv2.imwrite(str(root / "val" / kind / f"{name}.png"), pixels)
        np.save(root / "depth" / f"{name}.npy", shot.depth)
        # The middle box is in the fixed fovea, the corner box is not, and the third is not small.
        (root / "boxed/boxes" / f"{name}.txt").write_text("0 .497 .497 .1 .1\n1 .999 .999 .001 .001\n0 .5 .5 .5 .5\n")
    for split in ("boxed", "bare"):
        shutil.copytree(root / "val/images", root / split / "images")
    return root


@pytest.fixture
def evaluate(drive, tiny_model, tmp_path):
    def run(*options, status=0):
        common = drive, "--model", tiny_model, "--backend", "cpu", "--precision", "fp32", "--output", tmp_path / "out"
        assert main(["evaluate", *map(str, common + options)]) == status
        return None if status else json.loads((tmp_path / "out/scores.json").read_text())

    return run


@pytest.mark.parametrize(("mode", "refine"), [("accurate", True), ("fast", False)])
def test_it_scores_the_masks_that_the_api_gives(evaluate, tiny_model, mode, refine, capsys):
    report = evaluate("--mode", mode, "--refine" if refine else "--no-refine")

    shots = [render(30 * index, *SIZE) for index in range(len(NAMES))]
    with Segmenter(Settings(model=tiny_model, mode=mode, refine=refine, backend="cpu", precision="fp32")) as segmenter:
        right = [100 * (segmenter.segment(shot.image).best_mask == shot.labels).mean() for shot in shots]
    (scores,) = report["methods"].values()
    assert scores["global_accuracy"] == pytest.approx(np.mean(right))
    assert report["worst_frames"] == pytest.approx(
        {name: 100 - share for name, share in zip(NAMES, right, strict=True)}
    )
    assert list(report["worst_frames"].values()) == sorted(report["worst_frames"].values(), reverse=True)
    assert f"{scores['class_iou']:.1f}" in capsys.readouterr().out


def test_the_ablation_scores_each_row_as_it_would_alone(evaluate, drive):
    rows = evaluate("--ablation", "--depth", drive / "depth")["methods"]
    assert list(rows) == [method.name for method in ABLATION]
    assert len({str(row["confusion"]) for row in rows.values()}) >= 6
    assert rows["coarse branch"]["small_in_fovea"] is None
    assert rows["PEN fovea"] == evaluate("--no-refine")["methods"]["PEN fovea"]


def test_the_page_shows_the_worst_frames_and_keeps_names_as_text(evaluate, tmp_path):
    evaluate("--mode", "fast", "--limit", 1)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count('src="data:image/jpeg') == 3
    assert "a&lt;script&gt;&amp;" in page and "<script>" not in page


def test_boxes_alone_score_the_fovea(evaluate, tmp_path):
    report = evaluate("--split", "boxed", "--ablation", "--worst", 2, "--box-classes", "car", "person")
    assert report["small_objects"] == 6
    assert report["methods"]["fixed fovea"] == {"mode": "accurate", "small_in_fovea": 50}
    assert (tmp_path / "out/report.html").read_text().count("outside the fovea") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "bare"], "neither labels nor boxes"),
        (["--split", "test"], "no split 'test'"),
        (["--depth", "."], "Add --ablation"),
        (["--ablation", "--depth", "nowhere"], "no depth map for a"),
    ],
)
def test_a_mistake_is_named(evaluate, capsys, options, message):
    evaluate(*options, status=1)
    assert message in capsys.readouterr().err
