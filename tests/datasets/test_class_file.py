import pytest

from foveanet_ros.datasets.class_file import read_classes
from foveanet_ros.datasets.classes import CITYSCAPES, DataError

NAMES = ["Road", "no", "Traffic_Light", "cône"]


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_classes(str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "Road\nno\nTraffic_Light\ncône"),
        ("classes.txt", "\ufeffRoad \r\n no\r\nTraffic_Light\r\ncône\r\n\r\n"),
        ("labels", "1: no\n0: Road\n2: Traffic_Light\n3: cône\n"),
        ("classes.csv", "0,Road\n1,no\n2,Traffic_Light\n3,cône\n"),
        ("a.csv", "Class;Note;ID\nno;x;1\nRoad;;0\n;;\nTraffic_Light;;2\ncône;;3\n"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\nRoad:1,2,3::\nno:::\nTraffic_Light:::\ncône:::"),
        ("classes.yaml", "- Road\n- no\n- Traffic_Light\n- {name: cône}\n"),
        ("data.yaml", "names:\n  0: Road\n  1: no\n  2: Traffic_Light\n  3: cône\n"),
        ("config.json", '{\n\t"id2label": {"0": "Road", "1": "no", "3": "c\\u00f4ne", "2": "Traffic_Light"}, "a": 1}'),
    ],
)
def test_each_form_gives_the_same_classes(tmp_path, name, text):
    classes = read(tmp_path, name, text)
    assert [entry.name for entry in classes] == NAMES
    assert [entry.category for entry in classes] == ["flat", "other", "object", "other"]
    assert [entry.thin for entry in classes] == [False, False, True, False]
    assert len({entry.color for entry in classes}) == len(NAMES)


def test_colours_go_by_their_columns_titles(tmp_path):
    road, _ = read(tmp_path, "a.csv", "b,g,r,name\n1,2,3,road\n4,5,6,sky")
    assert road.color == (3, 2, 1)


def test_a_list_may_say_more_of_a_class(tmp_path):
    _, cone = read(tmp_path, "classes.yaml", "- road\n- {name: cone, category: object, color: [9, 8, 7], thin: true}")
    assert (cone.category, cone.color, cone.thin) == ("object", (9, 8, 7), True)
    assert read_classes("Cityscapes") == CITYSCAPES


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "road\n\nsky", "line 2 is empty"),
        ("a.txt", "", "line 1 is empty"),
        ("a.csv", "id,name\n0,road\nn/a,sky", "line 3, 'n/a,sky', needs whole numbers"),
        ("a.txt", "road\nroad", "'road' appears twice"),
        ("a.txt", "1 road\n2 sky", "no class has the id 0"),
        ("a.txt", "\n".join(f"c{n}" for n in range(300)), "from 2 to 255"),
        ("a.yaml", "- road\n- {name: sky, colour: red}", "colour"),
        ("a.json", '{"road": "a"}', "expected a list"),
        ("a.json", "[", "not a list of classes"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, name, text)
