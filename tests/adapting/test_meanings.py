import numpy as np
import pytest

from foveanet_ros.adapting.meanings import find_meanings
from foveanet_ros.adapting.scores import LabelTally
from foveanet_ros.datasets.class_file import complete_class
from foveanet_ros.datasets.classes import CAMVID, CITYSCAPES, VOID, DataError
from foveanet_ros.manifest import Manifest

PARENT = Manifest(name="parent", classes=CAMVID)


def meanings_of(*labels, new=(), merge=(), undrawn=()):
    classes = [complete_class(label, number) for number, label in enumerate(labels)]
    return find_meanings(PARENT, classes, [label not in undrawn for label in labels], dict(new), dict(merge))


def names(meanings):
    return [{meanings.classes[class_id].name for class_id in members} for members in meanings.members]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Road", "car", "person"], [{"road"}, {"vehicle"}, {"pedestrian"}]),
        (["Traffic_Light"], [{"Traffic_Light"}]),
        (["vehicle", "truck", "cone"], [{"vehicle"}, {"truck"}, {"cone"}]),
        (["movable", "lane markings", "my car"], [{"vehicle", "pedestrian", "cyclist"}, {"road"}, set()]),
        (["undrivable"], [{"sky", "building", "pole", "sidewalk", "vegetation", "sign", "fence"}]),
        (["flat"], [{"road", "sidewalk"}]),
    ],
)
def test_a_label_is_a_known_class_several_or_a_new_one(labels, expected):
    meanings = meanings_of(*labels)
    assert names(meanings) == expected
    assert meanings.classes[:11] == CAMVID


def test_the_user_can_say_what_a_label_means():
    merge = {"Paved": ["road", "sidewalk"], "junk": []}
    meanings = meanings_of("paved", "junk", "bus", "gravel", "cone", merge=merge, new={"bus": "", "gravel": "flat"})
    assert names(meanings) == [{"road", "sidewalk"}, set(), {"bus"}, {"gravel"}, {"cone"}]
    assert [entry.category for entry in meanings.added] == ["vehicle", "flat", "object"]
    assert not any(entry.road_user for entry in meanings.added)


def test_cityscapes_finer_classes_join_the_models():
    assert meanings_of(*(entry.name for entry in CITYSCAPES)).added == ()


def test_a_class_that_nobody_drew_is_not_added():
    assert meanings_of("road", "cone", undrawn=["cone"]).added == ()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"new": {"kone": ""}}, "no label 'kone'"),
        ({"new": {"road": ""}}, "is not new"),
        ({"new": {"cone": "falt"}}, "no category 'falt'"),
        ({"merge": {"cone": ["pylon"]}}, "no class 'pylon'"),
        ({"merge": {"cone": ["pole"]}, "new": {"cone": ""}}, "cannot both"),
    ],
)
def test_a_wrong_choice_is_named(choices, message):
    with pytest.raises(DataError, match=message):
        meanings_of("road", "cone", **choices)


def test_an_outline_overrules_broad_classes_but_not_people_that_were_never_labelled():
    meanings = meanings_of("road", "cone", "vehicle")
    allowed = [{meanings.classes[n].name for n in np.flatnonzero(row)} for row in meanings.allowed(meanings.classes)]
    assert allowed[0] == {"road", "pole", "sign", "pedestrian", "cyclist"}
    assert allowed[1] == {"cone"}
    assert allowed[VOID] == {entry.name for entry in CAMVID}


def test_merged_and_partial_labels_are_scored_by_what_they_say():
    tally = LabelTally(meanings_of("road", "movable", "cone", "sky"))
    road, vehicle, pedestrian, cone = 3, 8, 9, 11
    labels = [0, 0, 1, 1, 1, 2, VOID, VOID]
    mask = [road, road, vehicle, pedestrian, road, cone, cone, road]
    tally.add(np.array(labels, np.uint8), np.array(mask, np.uint8))
    assert tally.ious() == pytest.approx({"road": 200 / 3, "movable": 200 / 3, "cone": 50, "sky": None})
