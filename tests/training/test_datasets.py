import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from foveanet_ros.datasets.classes import CAMVID, CITYSCAPES, CITYSCAPES_IDS, VOID, DataError, class_lookup
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.sample import render


def names(ids, classes):
    return [None if value == VOID else classes[value].name for value in ids]


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)


@pytest.fixture
def kitti(tmp_path):
    """One row that holds every Cityscapes id, with one car."""
    ids = np.arange(len(CITYSCAPES_IDS), dtype=np.uint8)[None]
    write(tmp_path / "train/image_2/0.png", np.zeros((*ids.shape, 3), np.uint8))
    write(tmp_path / "train/semantic/0.png", ids)
    write(tmp_path / "train/instance/0.png", ids.astype(np.uint16) * 256 + (ids == 26))
    return tmp_path


def test_cityscapes_ids_become_the_benchmarks_training_ids(kitti):
    official = pytest.importorskip("cityscapesscripts.helpers.labels").id2label
    labels = DataSet(kitti, "train", CITYSCAPES)[0].labels[0]
    assert labels.tolist() == [official[value].trainId for value in range(34)]


def test_cityscapes_ids_merge_into_camvids_classes(kitti):
    sample = DataSet(kitti, "train", CAMVID)[0]
    expected = {0: None, 12: "building", 14: "fence", 15: "building", 19: "sign", 22: "vegetation"}
    expected |= {24: "pedestrian", 25: "cyclist", 29: "vehicle", 33: "cyclist"}
    assert names(sample.labels[0, list(expected)], CAMVID) == list(expected.values())
    assert np.flatnonzero(sample.instances).tolist() == [26]


def test_cityscapes_layout_gives_back_what_was_rendered(streets):
    sample, shot = DataSet(streets / "cityscapes", "train", CAMVID)[0], render(0, 192, 96)
    assert (sample.image == shot.image).all() and (
        sample.labels == np.where(shot.labels == 11, VOID, shot.labels)
    ).all()
    assert (sample.instances % 1000 == shot.instances).all()


def test_camvids_twelfth_value_is_void(tmp_path):
    write(tmp_path / "val/0.png", np.zeros((1, 3, 3), np.uint8))
    write(tmp_path / "valannot/0.png", np.array([[0, 10, 11]], np.uint8))
    assert DataSet(tmp_path, "val", CAMVID)[0].labels.tolist() == [[0, 10, VOID]]


def test_a_class_without_a_counterpart_must_be_renamed():
    with pytest.raises(DataError, match="no class for 'vehicle'"):
        class_lookup(["road", "vehicle"], CITYSCAPES)
    table = class_lookup(["pedestrian", "vehicle", "sign"], CITYSCAPES, {"vehicle": "car", "sign": None})
    assert names(table[:4], CITYSCAPES) == ["person", "car", None, None]


def test_a_misspelt_rename_is_refused(plain):
    with pytest.raises(DataError, match="`rename` names skye"):
        DataSet(plain, "train", CAMVID, rename={"skye": None})


@pytest.mark.parametrize("text", ["road\nsky\n", "\ufeffroad\r\nsky\r\n\r\n", " road \nsky"])
def test_a_class_list_gives_masks_their_meaning(plain, text):
    (plain / "classes.txt").write_bytes(text.encode())
    write(plain / "train/masks/a.png", np.tile(np.array([0, 1, VOID, 0], np.uint8), (96, 40)))
    assert names(DataSet(plain, "train", CAMVID)[0].labels[0, :3], CAMVID) == ["road", "sky", None]


@pytest.mark.parametrize(("text", "line"), [("", 1), ("road\n\nsky", 2)])
def test_a_gap_in_a_class_list_is_refused(plain, text, line):
    (plain / "classes.txt").write_text(text)
    with pytest.raises(DataError, match=f"line {line} is empty"):
        DataSet(plain, "train", CAMVID)


@pytest.mark.parametrize("form", ["palette", "rgb", "sixteen bits"])
def test_masks_read_the_same_however_they_were_saved(plain, form):
    labels = DataSet(plain, "train", CAMVID)[0].labels
    picture = Image.fromarray(labels.astype(np.uint16) if form == "sixteen bits" else labels)
    if form == "palette":
        picture.putpalette([channel for entry in CAMVID for channel in entry.color])
    (picture.convert("RGB") if form == "rgb" else picture).save(plain / "train/masks/a.png")
    assert (DataSet(plain, "train", CAMVID)[0].labels == labels).all()


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.full((96, 160), 40, np.uint8), "a.png holds the label 40"),
        (np.full((96, 160), 259, np.uint16), "a.png holds the label 259"),
        (np.zeros((48, 80), np.uint8), "a.png is 80x48, but its image is 160x96"),
        (np.full((96, 160, 3), (1, 2, 3), np.uint8), "a.png holds colours"),
    ],
)
def test_a_wrong_mask_is_named(plain, mask, message):
    write(plain / "train/masks/a.png", mask)
    with pytest.raises(DataError, match=message):
        DataSet(plain, "train", CAMVID)[0]


def test_a_jpeg_mask_is_refused(plain):
    (plain / "train/masks/a.png").unlink()
    write(plain / "train/masks/a.jpg", np.full((96, 160), 3, np.uint8))
    with pytest.raises(DataError, match="is a JPEG"):
        DataSet(plain, "train", CAMVID)[0]


@pytest.mark.parametrize("kind", ["images", "masks"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_file_is_named(plain, kind, kept):
    path = plain / "train" / kind / "a.png"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=f"{kind}/a.png is damaged"):
        DataSet(plain, "train", CAMVID)[0]


@pytest.mark.parametrize(("gone", "message"), [("images", "No image goes with .*b.png"), ("masks", "no labels.*b.png")])
def test_an_unmatched_file_is_named(plain, gone, message):
    (plain / "train" / gone / "b.png").unlink()
    with pytest.raises(DataError, match=message):
        DataSet(plain, "train", CAMVID)


def test_hidden_files_are_passed_over_and_twins_refused(plain):
    (plain / "train/images/._a.png").write_bytes(b"junk")
    assert len(DataSet(plain, "train", CAMVID)) == 2
    shutil.copy(plain / "train/images/a.png", plain / "train/images/a.JPG")
    with pytest.raises(DataError, match="same name"):
        DataSet(plain, "train", CAMVID)


def test_a_missing_split_says_what_was_looked_for(plain):
    with pytest.raises(DataError, match=r"no split 'val'.*val/images/"):
        DataSet(plain, "val", CAMVID)


@pytest.fixture
def with_boxes(plain):
    def open_with(text):
        (plain / "train/boxes").mkdir()
        (plain / "train/boxes/a.txt").write_bytes(text.encode())
        return DataSet(plain, "train", CAMVID, box_classes=["person", "bus"])

    return open_with


@pytest.mark.parametrize("text", ["1 0.5 0.25 0.25 0.5\n", "\ufeff\r\n1.0\t.5  .25 2.5e-1 .5 \r\n\r\n"])
def test_yolo_boxes_become_pixels(with_boxes, text):
    dataset = with_boxes(text)
    assert dataset[0].boxes.tolist() == [[8, 60, 0, 100, 48]]
    assert dataset[1].boxes.shape == (0, 5)


@pytest.mark.parametrize("line", ["2 .5 .5 .1 .1", "0 80 48 10 10", "0 .5 .5 .1", "0 0,5 0,5 0,1 0,1", "0 nan 0 0 0"])
def test_a_wrong_box_is_named_by_its_line(with_boxes, line):
    with pytest.raises(DataError, match=r"a\.txt, line 2"):
        with_boxes(f"0 .5 .5 .1 .1\n{line}\n")[0]


def test_boxes_need_their_own_class_list(with_boxes, plain):
    with_boxes("0 .5 .5 .1 .1")
    with pytest.raises(DataError, match=r"box_classes\.txt"):
        DataSet(plain, "train", CAMVID)


@pytest.mark.data
@pytest.mark.parametrize(("name", "count", "instances"), [("camvid", 101, False), ("kitti", 30, True)])
def test_the_real_sets_are_read(data, name, count, instances):
    dataset = DataSet(data / name, "val", CAMVID)
    assert (len(dataset), dataset.layout, dataset.has_instances) == (count, name, instances)
    assert {"sky", "road", "vehicle"} <= set(names(np.unique(dataset[3].labels), CAMVID))
