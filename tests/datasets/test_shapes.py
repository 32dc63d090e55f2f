import numpy as np
import pytest
from PIL import Image

from foveanet_ros.datasets.classes import CAMVID, VOID, DataError
from foveanet_ros.datasets.reader import DataSet
from tests.datasets.exports import NAMES, encoded, runs, save

ROAD, VEHICLE = NAMES.index("road"), NAMES.index("vehicle")
WHOLE = [[0, 0], [60, 0], [60, 40], [0, 40]]


@pytest.fixture
def read(tmp_path):
    """Reads a label file for one 60x40 image."""
    save(tmp_path / "a.jpg", np.zeros((40, 60, 3), np.uint8))

    def read_file(name, content):
        save(tmp_path / name, content)
        return DataSet(tmp_path, None, CAMVID)[0]

    return read_file


def labelme(*shapes, **more):
    keys = "label", "shape_type", "points", "group_id", "mask"
    return "a.json", {"imagePath": "a.jpg", "shapes": [dict(zip(keys, one, strict=False)) for one in shapes], **more}


def cvat(shapes):
    return "annotations.xml", f'<annotations><image name="a.jpg" width="60" height="40">{shapes}</image></annotations>'


def coco(*annotations):
    listed = [{"image_id": 1, "category_id": 1, **one} for one in annotations]
    images = [{"id": 1, "file_name": "a.jpg", "width": 60, "height": 40}]
    return "coco.json", {"images": images, "categories": [{"id": 1, "name": "Car"}], "annotations": listed}


def extent(sample):
    rows, columns = np.nonzero(sample.labels == VEHICLE)
    return columns.min(), rows.min(), columns.max(), rows.max()


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (labelme(("car", "rectangle", [[30, 20], [10, 5]])), (10, 5, 30, 20)),
        (labelme(("car", "circle", [[30, 20], [33, 24]])), (25, 15, 35, 25)),
        (labelme(("car", "polygon", [[-9, -9], [99, -9], [99, 10], [-9, 10]])), (0, 0, 59, 10)),
        (labelme(("car", "mask", [[-2, 37], [2, 41]], None, encoded(np.ones((5, 5), np.uint8)))), (0, 37, 2, 39)),
        (cvat('<box label="car" xtl="10" ytl="15" xbr="30" ybr="25"/>'), (10, 15, 29, 24)),
        (cvat('<box label="car" xtl="10" ytl="15" xbr="30" ybr="25" rotation="90"/>'), (15, 10, 24, 29)),
        (cvat('<ellipse label="car" cx="30" cy="20" rx="10" ry="5"/><tag label="rain"/>'), (20, 15, 39, 24)),
        (
            coco({"segmentation": [[1, 1, 5, 1, 5, 5, 1, 5]]}, {"segmentation": [], "bbox": [9, 9, 2, 3]}),
            (1, 1, 10, 11),
        ),
    ],
)
def test_each_kind_of_shape_lands_where_it_was_drawn(read, file, expected):
    assert extent(read(*file)) == expected


def test_cvat_turns_clockwise(read):
    labels = read(*cvat('<box label="car" xtl="15" ytl="18" xbr="45" ybr="22" rotation="45"/>')).labels
    assert (labels[28, 38], labels[12, 38]) == (VEHICLE, VOID)


def test_cvat_stacks_by_z_order_and_skips_lines(read, caplog):
    car = '<polygon label="car" points="5,5;20,5;20,20;5,20" z_order="{}"/>'
    road = '<box label="road" xtl="0" ytl="0" xbr="60" ybr="40" z_order="0"/><polyline label="kerb" points="0,0;9,9"/>'
    assert read(*cvat(car.format(1) + road)).labels[10, 10] == VEHICLE
    assert read(*cvat(road + car.format(-1))).labels[10, 10] == ROAD
    assert "1 polyline" in caplog.text


@pytest.mark.parametrize("name", ["_background_", "__ignore__"])
def test_a_later_labelme_shape_cuts_a_hole(read, name):
    labels = read(*labelme(("road", "polygon", WHOLE), (name, "rectangle", [[5, 5], [9, 9]]))).labels
    assert (labels == VOID).sum() == 25 and labels[0, 0] == ROAD


def test_a_group_is_one_object_and_a_crowd_is_several(read, tmp_path):
    boxes = [("car", "rectangle", [[x, 0], [x + 3, 3]], group) for x, group in ((0, 1), (10, 1), (20, None))]
    instances = read(*labelme(*boxes)).instances
    assert instances[0, 0] == instances[0, 10] != instances[0, 20] != 0
    (tmp_path / "a.json").unlink()
    crowd = {"segmentation": {"size": [40, 60], "counts": runs((instances > 0).T.ravel())}, "iscrowd": 1}
    assert len(np.unique(read(*coco(crowd)).instances)) == 4


@pytest.mark.parametrize(("width", "height", "corner"), [(40, 60, (0, 0)), (60, 40, (0, -1))])
def test_a_turned_photo_meets_its_labels_however_the_tool_showed_it(read, tmp_path, width, height, corner):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (60, 40)).save(tmp_path / "a.jpg", exif=exif)
    sample = read(*labelme(("car", "rectangle", [[0, 0], [3, 3]]), imageWidth=width, imageHeight=height))
    assert sample.labels.shape == sample.image.shape[:2] == (60, 40) and sample.labels[corner] == VEHICLE


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (("a.json", '{"shapes": ['), r"a\.json cannot be read"),
        (("a.xml", "<annotations><image"), r"a\.xml cannot be read"),
        (labelme(("car", "polygon", WHOLE), imageWidth=40, imageHeight=60), "is 40x60, but its image is 60x40"),
        (labelme(("car", "polygon", WHOLE), imageWidth=10**6, imageHeight=10**6), "over the limit"),
        (labelme(("car", "polygon", [[0, 1e12], *WHOLE])), "less than or equal"),
        (labelme(("car", "spline", WHOLE)), "shape_type"),
        (labelme(), "no frame of it has a label"),
        (cvat('<polygon label="car" points="5,5,20,5"/>'), "not pairs"),
        (cvat('<mask label="car" rle="1, 2" left="0" top="0" width="2" height="2"/>'), "do not add up"),
        (coco({"bbox": [1, 1, 5, 5]}), "only boxes"),
        (coco({"segmentation": [[1, 1, 5, 1, 5, 5]], "category_id": 2}), "category 2"),
        (coco({"segmentation": {"size": [60, 40], "counts": [2400]}}), "is 40x60"),
        (coco({"segmentation": {"size": [40, 60], "counts": "PPY1PPY1"}}), "cannot be read"),
        (("a.txt", "0 .1 .1 .5 .1 .5 .5"), r"no data\.yaml"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(read, file, message):
    with pytest.raises(DataError, match=message):
        read(*file)


@pytest.mark.parametrize("line", ["1 .1 .1 .5 .1 .5 .5", "0 6 4 30 4 30 20", "0 .1 .1 .5 .1 .5", "0 0,1 0,1 0,5 0,1"])
def test_a_wrong_yolo_line_is_named(read, tmp_path, line):
    save(tmp_path / "data.yaml", "names: [car]")
    with pytest.raises(DataError, match=r"a\.txt, line 2"):
        read("a.txt", f"0 .1 .1 .5 .1 .5 .5\n{line}")


def test_an_image_that_two_files_label_is_refused(read):
    read(*labelme(("car", "polygon", WHOLE)))
    with pytest.raises(DataError, match="labelled twice"):
        read(*coco({"segmentation": [[1, 1, 5, 1, 5, 5]]}))
