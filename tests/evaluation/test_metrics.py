import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveanet_ros.datasets.classes import CAMVID, CITYSCAPES, CITYSCAPES_IDS
from foveanet_ros.datasets.reader import DataSet, Sample
from foveanet_ros.evaluation.instances import count_held, find_instances, small_centres
from foveanet_ros.evaluation.metrics import CITYSCAPES_SIZES, Tally
from foveanet_ros.result import Fovea
from foveanet_ros.sample import Label, render, write_cityscapes


def sample_of(labels, instances=None):
    return Sample("frame", np.zeros((*labels.shape, 3), np.uint8), labels, instances)


def score(labels, mask, instances=None):
    tally = Tally(CAMVID)
    tally.add(labels, find_instances(sample_of(labels, instances), CAMVID, 24), mask)
    return tally.scores()


def test_iou_and_iiou_agree_with_cityscapesscripts(tmp_path, monkeypatch):
    official = pytest.importorskip("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling")
    monkeypatch.setattr(np, "in1d", np.isin, raising=False)  # NumPy has dropped it.
    monkeypatch.setattr(official.args, "quiet", True)
    monkeypatch.setattr(official.args, "JSONOutput", False)
    write_cityscapes(tmp_path, train=0, val=4, width=512, height=256)
    data, rng = DataSet(tmp_path, "val", CITYSCAPES), np.random.default_rng(0)
    for files in data.files:  # Adds an ignored area, a crowd without instances, and objects of every kind.
        ids, numbers = (cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in (files.labels, files.instances))
        ids[230:] = numbers[230:] = 1
        ids[200:220, :50] = numbers[200:220, :50] = 24
        for label_id in range(24, 34):
            x, side = 40 * (label_id - 24), rng.integers(3, 40)
            ids[:side, x : x + side], numbers[:side, x : x + side] = label_id, label_id * 1000 + 999
        cv2.imwrite(str(files.labels), ids)
        cv2.imwrite(str(files.instances), numbers)

    tally, predictions = Tally(CITYSCAPES, CITYSCAPES_SIZES), []
    label_ids = np.array([CITYSCAPES_IDS.index(entry.name) for entry in CITYSCAPES], np.uint8)
    for index, sample in enumerate(data):
        mask = np.roll(sample.labels, 2, (0, 1))
        wrong = (rng.random(mask.shape) < 0.05) | (mask == 255)
        mask[wrong] = rng.integers(1, 19, wrong.sum())
        tally.add(sample.labels, find_instances(sample, CITYSCAPES, 24), mask)
        predictions.append(str(tmp_path / f"{index}.png"))
        cv2.imwrite(predictions[-1], label_ids[mask])
    ours = tally.scores()
    theirs = official.evaluateImgLists(predictions, [str(files.labels) for files in data.files], official.args)

    def same(fraction):
        return None if math.isnan(fraction) else pytest.approx(100 * fraction, abs=1e-4)

    for level, plural in ("class", "classes"), ("category", "categories"):
        for key, infix in ("iou", ""), ("iiou", "Inst"):
            assert ours[f"{level}_{key}"] == same(theirs[f"averageScore{infix}{plural.title()}"])
            for name, row in ours[plural].items():
                assert row[key] == same(theirs[f"{level}{infix}Scores"][name]), (name, key)
    assert all(0 < ours["classes"][name]["iiou"] < 100 for name in CITYSCAPES_SIZES)


def test_a_missed_far_car_costs_iiou_and_small_recall_but_hardly_iou():
    labels = np.full((100, 100), Label.ROAD, np.uint8)
    labels[:30, :20] = labels[48:52, 48:53] = Label.VEHICLE  # 600 pixels in a corner, and 20 in the middle.
    labels[90:] = 255
    mask = np.full_like(labels, Label.ROAD)
    mask[:30, :20] = mask[90:] = Label.VEHICLE

    scores = score(labels, mask)

    assert scores["classes"]["vehicle"] == pytest.approx(
        {
            "iou": 60000 / 620,
            "iiou": 50,
            "accuracy": 60000 / 620,
            "central_iou": 0,
            "peripheral_iou": 100,
            "small_recall": 0,
        }
    )
    assert scores["global_accuracy"] == pytest.approx(100 * 8980 / 9000)
    assert scores["class_accuracy"] == pytest.approx((100 + 60000 / 620) / 2)
    assert set(scores["classes"]["sky"].values()) == {None}


def test_a_pedestrian_taken_for_a_cyclist_is_right_as_a_category():
    scores = score(np.full((8, 8), Label.PEDESTRIAN, np.uint8), np.full((8, 8), Label.CYCLIST, np.uint8))
    assert (scores["class_iou"], scores["category_iou"], scores["category_iiou"]) == (0, 100, 100)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_labels_themselves_score_100_everywhere(index):
    shot = render(index, 160, 120)
    scores = score(shot.labels, shot.labels, shot.instances)
    assert [value for value in scores.values() if isinstance(value, float)] == pytest.approx([100] * 9)


def test_labelled_instances_part_what_touches_and_specks_are_no_instances():
    labels, numbers = np.zeros((40, 40), np.uint8), np.zeros((40, 40), np.int32)
    labels[:30, :10] = labels[39, 39] = Label.VEHICLE
    numbers[:10, :10], numbers[10:30, :10] = 1, 2
    assert [one.small for one in find_instances(sample_of(labels), CAMVID, 24)] == [False]
    parted = find_instances(sample_of(labels, numbers), CAMVID, 24)
    assert small_centres(sample_of(labels), parted, 24).tolist() == [[5, 5], [5, 20]]


def test_the_fovea_holds_the_centres_of_small_boxes_inside_it():
    boxes = np.array([[8, 0, 0, 20, 23], [8, 0, 0, 20, 24], [9, 50, 0, 70, 10]], np.float32)
    centres = small_centres(Sample("frame", np.zeros((99, 99, 3), np.uint8), boxes=boxes), [], 24)
    assert centres.tolist() == [[10, 11.5], [60, 5]]
    assert [count_held(centres, Fovea(x, 0, 50, 50, 0)) for x in (0, 10, 11, 61)] == [1, 1, 1, 0]
