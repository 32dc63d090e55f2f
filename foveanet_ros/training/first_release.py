"""Release 0.1.0 did not record which parts of a run had learned its classes, so that is worked out from its recipe."""

import json
from contextlib import suppress
from pathlib import Path

from foveanet_ros.datasets.classes import CAMVID
from foveanet_ros.errors import ModelError
from foveanet_ros.manifest import Manifest
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.training.record import Record

_PARTS = {"fcn", "enet", "pen", "detector", "refiners"}


def load_network(folder: Path) -> FoveaNet:
    """From a model folder or a run, of any release."""
    network = FoveaNet.load(folder)
    is_format_1 = str(json.loads((folder / "manifest.json").read_bytes()).get("format_version", 1)) == "1"
    if is_format_1 and (record := Record.load(folder)):
        learned = {record.recipe.stages[name].part for name in record.finished}
        untrained = _fresh_parts(record.recipe.start_from, network.manifest) - learned
        network.manifest = network.manifest.model_copy(update={"untrained": tuple(sorted(untrained))})
    return network


def _fresh_parts(start_from: str, manifest: Manifest) -> set[str]:
    """Any change of the classes reset every last layer."""
    if start_from in ("pretrained", "random"):
        return _PARTS
    donors = CAMVID  # The shipped model's, which is also the best guess for a folder that has gone.
    if start_from != "shipped":
        with suppress(ModelError):
            donors = Manifest.load(Path(start_from).expanduser()).classes
    is_same = [entry.name for entry in donors] == [entry.name for entry in manifest.classes]
    return set() if is_same else _PARTS - {"pen"}
