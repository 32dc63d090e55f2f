import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foveanet_ros.datasets.classes import CAMVID, DataError
from foveanet_ros.datasets.holdout import hold_out
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.datasets.splits import train_and_val
from foveanet_ros.training.recipe import Source
from tests.datasets.exports import FORMATS, as_runs, coco, save

FRAME = np.zeros((8, 8, 3), np.uint8), np.full((8, 8), 3, np.uint8)


def held(names):
    return [[names[index] for index in part] for part in hold_out(names)]


def stems(dataset):
    return [files.image.stem for files in dataset.files]


def test_one_drive_gives_its_end_after_a_gap():
    train, val = held(sorted(f"frame_{number}" for number in range(20)))
    assert set(train) == {f"frame_{number}" for number in range(14)}
    assert set(val) == {f"frame_{number}" for number in range(15, 20)}


def test_several_drives_give_a_whole_one():
    _, val = held([f"{day}/{number}" for day in ("a", "b", "c", "d") for number in range(5)])
    assert val == [f"d/{number}" for number in range(5)]


def test_augmented_copies_stay_together():
    train, val = held([f"f{number}_jpg.rf.{copy}" for number in range(8) for copy in ("0a1b", "9f", "c3")])
    assert len(val) == 6 and not {name[:2] for name in train} & {name[:2] for name in val}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6).filter(lambda lengths: sum(lengths) > 1))
def test_no_held_out_frame_follows_one_that_is_trained_on(lengths):
    frames = [(drive, number) for drive, length in enumerate(lengths) for number in range(length)]
    train, val = ({frames[index] for index in part} for part in hold_out([f"d{a}_{b}" for a, b in frames]))
    assert train and val and not train & val and len(val) <= len(frames) / 2
    assert not any((drive, number - 1) in train for drive, number in val if lengths[drive] > 3)


@pytest.mark.parametrize("form", ["plain", "voc", "coco runs", "yolo beside"])
def test_training_holds_out_what_evaluation_takes_whole(tmp_path, form):
    FORMATS[form](tmp_path, {f"f{number}": FRAME for number in range(8)})
    train, val = train_and_val(tmp_path, CAMVID)
    assert (stems(train), stems(val)) == (["f0", "f1", "f2", "f3", "f4"], ["f6", "f7"])
    assert len(DataSet(tmp_path, None, CAMVID)) == 8


def test_vocs_own_splits_are_kept(tmp_path):
    FORMATS["voc"](tmp_path, dict.fromkeys("abc", FRAME))
    for split, text in {"train": "b\r\nc\r\n", "val": "a", "trainval": "a\nb\nc"}.items():
        save(tmp_path / f"ImageSets/Segmentation/{split}.txt", text)
    assert list(map(stems, train_and_val(tmp_path, CAMVID))) == [["b", "c"], ["a"]]
    assert stems(DataSet(tmp_path, None, CAMVID)) == ["a"]


def test_cocos_own_splits_are_kept_though_their_names_repeat(tmp_path):
    for split in ("Train", "Validation"):
        coco(as_runs, f"annotations/instances_{split}.json", f"images/{split}/{{}}.png")(tmp_path, {"a": FRAME})
    assert [part.files[0].image.parent.name for part in train_and_val(tmp_path, CAMVID)] == ["Train", "Validation"]


def test_yolos_lists_of_images_are_kept(tmp_path):
    FORMATS["yolo beside"](tmp_path, dict.fromkeys("abc", FRAME))
    save(tmp_path / "data.yaml", "train: train.txt\nval: val.txt\nnames: {3: road}")
    save(tmp_path / "train.txt", "data/b.png\ndata/c.png")
    save(tmp_path / "val.txt", "./a.png")
    assert list(map(stems, train_and_val(tmp_path, CAMVID))) == [["b", "c"], ["a"]]


def test_one_frame_cannot_be_split(tmp_path):
    FORMATS["voc"](tmp_path, {"a": FRAME})
    with pytest.raises(DataError, match="one frame"):
        train_and_val(tmp_path, CAMVID)


@pytest.mark.parametrize(("fields", "counts"), [({}, [5, 2]), ({"train": "default"}, [5, 2]), ({"val": None}, [8])])
def test_a_recipe_holds_frames_out_unless_it_wants_no_val(tmp_path, fields, counts):
    FORMATS["cvat kitti"](tmp_path, {f"f{number}": FRAME for number in range(8)})
    assert list(map(len, Source(path=".", **fields).open_splits(tmp_path, CAMVID).values())) == counts
