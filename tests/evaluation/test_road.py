import numpy as np
import pytest

from foveanet_ros.evaluation.metrics import Tally
from foveanet_ros.evaluation.road import MarkingTally, ObstacleTally
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.sample import Label

MANIFEST = Manifest.load(model_folder(None))


def road():
    return np.full((40, 100), Label.ROAD, np.uint8)


def test_an_obstacle_is_found_when_over_half_of_it_is_not_called_ground():
    labels, mask = road(), road()
    for left in (0, 20, 40):
        labels[:10, left : left + 10] = Label.OBSTACLE
    labels[:9, 60:71] = Label.OBSTACLE  # Too small to count.
    mask[:6, :10] = Label.OBSTACLE
    mask[:10, 20:30] = Label.VEHICLE
    mask[:5, 40:50], mask[5:10, 40:50] = Label.OBSTACLE, Label.SIDEWALK
    mask[30, :36] = Label.FENCE
    tally = ObstacleTally(MANIFEST)
    tally.add(labels, mask)
    assert tally.scores() == pytest.approx(
        {"obstacles": 3, "obstacles_found": 200 / 3, "road_not_ground": 3600 / 3601, "false_obstacle_frames": 0}
    )


@pytest.mark.parametrize(
    ("beneath", "side", "alarms"), [(Label.ROAD, 4, 50), (Label.ROAD, 3, 0), (Label.SIDEWALK, 9, 0), (255, 9, 0)]
)
def test_a_false_obstacle_is_one_on_clear_road(beneath, side, alarms):
    labels, mask, tally = road(), road(), ObstacleTally(MANIFEST)
    tally.add(labels, mask)
    labels[:20], mask[:side, :side] = beneath, Label.OBSTACLE
    tally.add(labels, mask)
    assert tally.scores()["false_obstacle_frames"] == alarms


def test_a_known_class_that_is_called_obstacle_is_a_miss_and_adds_no_class_to_the_mean():
    mask, tally = road(), Tally(MANIFEST.classes)
    mask[:10] = Label.OBSTACLE
    tally.add(road(), [], mask)
    assert (tally.scores()["class_iou"], tally.scores()["category_iou"]) == (75, 75)
    tally.add(mask, [], mask)
    assert tally.scores()["classes"]["obstacle"]["iou"] == 50


def test_markings_count_from_half_and_not_where_labels_are_void():
    truth, markings, labels = np.zeros_like(road()), np.full_like(road(), 127), road()
    truth[:, :20], markings[:, 10:40], labels[:, 30:] = 1, 128, 255
    tally = MarkingTally()
    tally.add(truth, labels, markings)
    assert tally.scores() == pytest.approx({"markings_iou": 100 / 3})
