import re
from pathlib import Path

import pytest

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.resources import resource
from foveanet_ros.training.recipe import Recipe, find_recipe


@pytest.mark.parametrize("name", sorted(path.stem for path in resource("recipes").glob("*.yaml")))
def test_shipped_recipes_load_and_name_no_absolute_path(name):
    recipe = Recipe.load(find_recipe(name))
    assert not any(source.path.is_absolute() for source in recipe.data.values())
    assert "test" not in {split for source in recipe.data.values() for split in (source.train, source.val)}


def test_the_manuals_example_loads(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    (path := tmp_path / "recipe.yaml").write_text(re.search("```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert Recipe.load(path).manifest().road_users == [1]


def test_the_projects_recipe_describes_the_shipped_model():
    own, shipped = Recipe.load(find_recipe("heads")).manifest(), Manifest.load(model_folder(None))
    filled_in_later = {"origin", "terms", "calibrated", "modes", "checksums"}
    assert own.model_dump(exclude=filled_in_later) == shipped.model_dump(exclude=filled_in_later)


@pytest.mark.parametrize(
    ("top", "stages", "message"),
    [
        ({}, {"enet": {"stpes": 3}}, "stages.enet.stpes"),
        ({}, {"enet": {"steps": None}}, "`steps`, `epochs` or `seconds`"),
        ({}, {"enet": {"crop": [100, 64]}}, "multiple of 8"),
        ({}, {"enet": {"data": {"nowhere": 1}}}, "uses nowhere"),
        ({}, {"enet": {"rate": float("inf")}}, "finite"),
        ({}, {"fcn": {"batch": 1}}, "at least 2"),
        ({}, {"enet": {"baseline": True}}, "only the refiners"),
        ({}, {"decoder": {}}, "stages.decoder.part"),
        ({"classes": "coco"}, {"enet": {}}, "camvid, cityscapes or a list"),
        ({"hierarchy": [["sky"]]}, {"enet": {}}, "hierarchy must name each"),
        ({"format_version": 2}, {"enet": {}}, "format_version"),
    ],
)
def test_a_mistake_is_named(write_recipe, top, stages, message):
    with pytest.raises(DataError, match=message):
        Recipe.load(write_recipe(top, **stages))


@pytest.mark.parametrize("text", ["", "- a list", "name: [unclosed", "\tname: tab"])
def test_a_file_that_is_no_recipe_is_refused(tmp_path, text):
    (path := tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(DataError, match="not a valid recipe"):
        Recipe.load(path)


def test_a_repeated_stage_is_refused_and_not_dropped(write_recipe):
    path = write_recipe(pen={})
    path.write_text(path.read_text() + "  pen: {data: {streets: 1}, steps: 9}\n")
    with pytest.raises(DataError, match="pen appears twice"):
        Recipe.load(path)


def test_a_recipe_saved_on_windows_with_an_exponent_reads_the_same(write_recipe):
    path = write_recipe(enet={"rate": 0.002})
    clean = Recipe.load(path)
    path.write_bytes(path.read_text().replace("0.002", "2e-3").replace("\n", "\r\n").encode("utf-8-sig"))
    assert Recipe.load(path) == clean
