import json

import numpy as np
import pytest

from foveanet_ros.cli.main import main
from foveanet_ros.datasets.classes import CAMVID, VOID, DataError
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.datasets.splits import classes_in
from tests.datasets.exports import COLOURS, EXACT, FORMATS, NAMES, POLYGONS, save


@pytest.mark.parametrize("form", EXACT)
def test_an_export_gives_back_its_labels_and_leaves_the_rest_void(tmp_path, frames, form):
    partly = {name: (image, np.where(labels == 1, np.uint8(VOID), labels)) for name, (image, labels) in frames.items()}
    EXACT[form](tmp_path / "unzipped", partly)
    for root in (tmp_path, tmp_path / "unzipped"):
        for sample, (image, labels) in zip(DataSet(root, None, CAMVID), partly.values(), strict=True):
            assert (sample.image == image).all() and (sample.labels == labels).all()
    assert {"road", "sky"} <= {entry.name.lower() for entry in classes_in(tmp_path, CAMVID)} - {"background"}


@pytest.mark.parametrize("form", POLYGONS)
def test_polygons_give_back_their_labels_but_for_the_outlines(tmp_path, frames, form):
    POLYGONS[form](tmp_path, frames)
    for sample, (_, labels) in zip(DataSet(tmp_path, None, CAMVID), frames.values(), strict=True):
        labelled = sample.labels != VOID
        assert labelled.mean() > 0.9 and (sample.labels == labels)[labelled].mean() > 0.99


@pytest.mark.parametrize("form", ["voc", "cvat kitti", "coco runs", "cvat", "labelme masks", "yolo"])
def test_a_frame_without_shapes_is_left_out(tmp_path, frames, form):
    image, labels = frames["f0"]
    FORMATS[form](tmp_path, {**frames, "empty": (image, np.full_like(labels, VOID))})
    for mask in [*tmp_path.glob("SegmentationClass/empty.png"), *tmp_path.glob("*/semantic/empty.png")]:
        mask.unlink()
    assert [files.name[-2:] for files in DataSet(tmp_path, None, CAMVID).files] == ["f0", "f1"]


@pytest.mark.parametrize("form", ["voc", "no split", "coco runs", "cvat", "labelme", "yolo"])
def test_frames_of_one_name_in_two_drives_stay_apart(tmp_path, frames, form):
    FORMATS[form](tmp_path, {"monday/0": frames["f0"], "tuesday/0": frames["f1"]})
    for sample, (image, labels) in zip(DataSet(tmp_path, None, CAMVID), frames.values(), strict=True):
        assert (sample.image == image).all() and (sample.labels == labels).mean() > 0.9


@pytest.mark.parametrize("form", ["voc", "coco runs", "cvat", "labelme", "yolo"])
def test_labels_without_their_image_are_named(tmp_path, frames, form):
    FORMATS[form](tmp_path, frames)
    next(path for path in tmp_path.rglob("f1.png") if "Segmentation" not in str(path)).unlink()
    with pytest.raises(DataError, match="f1"):
        DataSet(tmp_path, None, CAMVID)


def test_a_split_opened_by_itself_keeps_its_table(tmp_path, frames):
    EXACT["cvat kitti"](tmp_path, frames)
    assert (DataSet(tmp_path / "default", None, CAMVID)[0].labels == frames["f0"][1]).all()


def test_an_unknown_class_matters_only_if_it_has_pixels(tmp_path, frames):
    EXACT["plain"](tmp_path, frames)
    save(tmp_path / "classes.txt", "\n".join([*NAMES, "cone"]))
    assert (DataSet(tmp_path, None, CAMVID)[0].labels == frames["f0"][1]).all()
    save(tmp_path / "classes.txt", "\n".join(["Heaven", *NAMES[1:]]))
    with pytest.raises(DataError, match="no class for 'Heaven'"):
        DataSet(tmp_path, None, CAMVID)
    assert (DataSet(tmp_path, None, CAMVID, rename={"heaven": "Sky"})[0].labels == frames["f0"][1]).all()


def test_masks_of_0_and_255_stop_until_the_table_explains_them(tmp_path, frames):
    image, labels = frames["f0"]
    EXACT["plain"](tmp_path, {"a": (image, np.where(labels == 3, 255, 0).astype(np.uint8))})
    save(tmp_path / "classes.txt", "building\nroad")
    with pytest.raises(DataError, match=r"only 0 and 255.*road would have no pixels.*`255 road`"):
        DataSet(tmp_path, None, CAMVID)
    save(tmp_path / "classes.txt", "0 building\n255 road")
    assert (DataSet(tmp_path, None, CAMVID)[0].labels == np.where(labels == 3, 3, 1)).all()


@pytest.mark.parametrize(
    ("colours", "expected"),
    [
        ([(70, 70, 70, 255), (153, 153, 153, 255), (0, 0, 0, 255)], [1, 2, VOID]),
        ([(0, 0, 0, 255), (0, 0, 0, 255)], [VOID, VOID]),
        ([(*COLOURS[3], 255), (*COLOURS[3], 0), (9, 8, 7, 0)], [3, VOID, VOID]),
        ([(3, 3, 3, 255), (0, 0, 0, 255), (0, 0, 0, 0)], [3, 0, VOID]),
    ],
)
def test_grey_black_and_transparent_pixels(tmp_path, colours, expected):
    EXACT["plain"](tmp_path, {"a": (np.zeros((1, len(colours), 3), np.uint8), np.array([colours], np.uint8))})
    assert DataSet(tmp_path, None, CAMVID)[0].labels[0].tolist() == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("1 2 3 road\n1 2 3 sky", "cannot tell road and sky apart"),
        ("1 2 4 road\n9 9 9 sky", "does not give: #010203"),
        ("1 2 3 road\n9 9 sky\n5 5 5 pole", "line 2, '9 9 sky', is not in the form of line 1"),
        ("1 2 300 road", "less than or equal to 255"),
    ],
)
def test_a_wrong_table_of_colours_is_explained(tmp_path, table, message):
    EXACT["plain"](tmp_path, {"a": (np.zeros((1, 1, 3), np.uint8), np.array([[[1, 2, 3]]], np.uint8))})
    save(tmp_path / "label_colors.txt", table)
    with pytest.raises(DataError, match=message):
        DataSet(tmp_path, None, CAMVID)[0]


def test_vocs_ids_are_not_taken_for_the_models(tmp_path, frames):
    EXACT["labelme voc"](tmp_path, frames)
    save(tmp_path / "SegmentationClass/f0.png", frames["f0"][1])
    (tmp_path / "class_names.txt").unlink()
    with pytest.raises(DataError, match=r"labelmap\.txt"):
        DataSet(tmp_path, None, CAMVID)[0]


def test_evaluate_scores_an_export_as_it_does_plain_masks(tmp_path, frames, tiny_model):
    def score(form, *options):
        EXACT[form](tmp_path / form, frames)
        common = ["--model", str(tiny_model), "--backend", "cpu", "--mode", "fast", "--no-refine"]
        assert main(["evaluate", str(tmp_path / form), *common, "--output", str(tmp_path / "out"), *options]) == 0
        return json.loads((tmp_path / "out/scores.json").read_text())["methods"]["ENet"]["confusion"]

    assert score("plain") == score("cvat") != score("voc", "--rename", "road=null")


@pytest.mark.data
def test_comma10k_is_read_with_its_table(tmp_path, data):
    (tmp_path / "val").symlink_to(data / "comma10k/val")
    rows = "#402020 road", "#ff0000 marking", "#808060 undrivable", "#00ff66 movable", "#cc00ff own car"
    save(tmp_path / "label_colors.txt", "\n".join(rows))
    classes = classes_in(tmp_path, CAMVID)
    assert classes[4].name == "own car"
    assert np.unique(DataSet(tmp_path, None, classes)[0].labels).tolist() == [0, 1, 2, 3, 4]
