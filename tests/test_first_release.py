"""What users stored with release 0.1.0 opens, and what they wrote from its docs runs."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from foveanet_ros import Output, Segmenter, Settings
from foveanet_ros.cli.main import build_parser
from foveanet_ros.errors import ModelError
from foveanet_ros.manifest import FORMAT_VERSION, Manifest
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.sample import render
from foveanet_ros.training.recipe import Recipe
from foveanet_ros.training.record import Record
from foveanet_ros.training.start import starting_network

PICTURES = "mask", "refined", "confidence", "plain_refined"
PROGRAM = f"""
import numpy, foveanet_ros as f
from foveanet_ros.training.recipe import Recipe, find_recipe
with f.Segmenter(f.Settings(model="small", backend="cpu", precision="fp32")) as segmenter:
    for mode in ("accurate", "fast"):
        result = segmenter.stream().segment(numpy.load("picture.npy"), {PICTURES}, mode=mode)
        numpy.save(mode, [getattr(result, name) for name in {PICTURES}])
recipe = Recipe.load(find_recipe("foveanet")).model_dump_json()
open("run.json", "w").write('{{"format_version": 1, "recipe": %s}}' % recipe)
"""


@pytest.fixture(scope="module")
def old_model(first_release):
    """Its model folder, with a smaller working size, as its docs allow."""
    folder = shutil.copytree(first_release / "engines", first_release / "small")
    fields = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(fields | {"working_sizes": [[240, 168]]}))
    return folder


def test_its_model_gives_the_masks_that_its_own_code_gave(first_release, old_model):
    picture = render(20, 333, 210).image
    np.save(first_release / "picture.npy", picture)
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=first_release, check=True)
    with Segmenter(Settings(model=old_model, backend="cpu", precision="fp32")) as segmenter:
        for mode in ("accurate", "fast"):
            result = segmenter.stream().segment(picture, PICTURES, mode=mode)
            for name, stored in zip(PICTURES, np.load(first_release / f"{mode}.npy"), strict=True):
                rounding = 1 if name == "confidence" else 0  # A probability, in steps of 1/255.
                assert np.abs(getattr(result, name) - stored.astype(int)).max() <= rounding
    assert Record.model_validate_json((first_release / "run.json").read_bytes()).recipe.name == "foveanet-camvid"


def test_its_manifest_migrates_whole(first_release, tmp_path):
    stored, manifest = (
        json.loads((first_release / "engines/manifest.json").read_text()),
        Manifest.load(first_release / "engines"),
    )
    migrated = manifest.model_dump(mode="json")
    for key, value in stored.items():
        assert migrated[key] == {"format_version": FORMAT_VERSION, "architecture": migrated[key]}.get(key, value)
    assert stored["architecture"].items() <= migrated["architecture"].items()
    assert "non-commercial" in manifest.terms_text
    assert Output.BOXES in manifest.modes["accurate"].outputs
    manifest.save(tmp_path)
    assert Manifest.load(tmp_path) == manifest


def test_a_model_that_is_trained_from_its_model_inherits_the_terms(first_release):
    assert len(FoveaNet.load(first_release / "engines").manifest.classes) == 11
    recipes = {path.stem: Recipe.load(path) for path in (first_release / "recipes").glob("*.yaml")}
    own = {"name": "ours", "terms": ("Not for export.",), "start_from": str(first_release / "engines")}
    manifest = starting_network(recipes["foveanet"].model_copy(update=own)).manifest
    assert manifest.terms == ("For research and other non-commercial use only.", "Not for export.")
    assert "starting from foveanet-camvid" in manifest.origin[-1]


@pytest.mark.parametrize("filling", [b"\0", b"\xff"])
def test_its_weights_have_no_checksum_yet_damage_is_noticed(old_model, tmp_path, filling):
    folder = shutil.copytree(old_model, tmp_path / "model")
    stored = (folder / "fcn.safetensors").read_bytes()
    (folder / "fcn.safetensors").write_bytes(stored[: len(stored) // 2].ljust(len(stored), filling))
    with pytest.raises(ModelError, match=r"fcn\.safetensors is damaged"):
        Segmenter(Settings(model=folder, backend="cpu"))


def test_a_graph_under_another_name_is_noticed(old_model, tmp_path):
    folder = shutil.copytree(old_model, tmp_path / "model")
    shutil.copy(folder / "fovea.onnx", folder / "pen.onnx")
    with pytest.raises(ModelError, match="not this model's pen graph"):
        Segmenter(Settings(model=folder, backend="cpu"))


def test_its_api_example_runs(first_release, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (first_release / "docs/api.md").read_text(), re.DOTALL)
    exec(example.replace('mode="fast"', 'mode="fast", backend="cpu"'), {})
    assert capsys.readouterr().out.endswith(" road\n")


def test_every_command_in_its_docs_is_understood(first_release):
    pages = "".join(page.read_text() for page in [first_release / "README.md", *first_release.glob("docs/*.md")])
    lines = re.findall(r"^foveanet (.*)", pages.replace("\\\n", " "), re.MULTILINE)
    assert len(lines) > 15
    for words in (shlex.split(line, comments=True) for line in lines):
        assert callable(build_parser(words[0]).parse_args(words).run)
