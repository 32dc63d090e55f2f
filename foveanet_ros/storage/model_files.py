"""Which files of a model folder or a training run are the product's own."""

import json
import statistics
from contextlib import suppress
from pathlib import Path
from typing import Any

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.storage.checksums import checksum
from foveanet_ros.storage.own_files import OwnFiles, is_empty

# What release 0.1.0 wrote. It kept no checksums.
_FIRST_PARTS = "detector", "enet", "fcn", "pen", "refiners", "teacher"
_FIRST_GRAPHS = (
    *("boxes", "coarse", "confidence", "detector", "enet", "fovea", "fuse", "hierarchy", "locate", "mask", "pen"),
    *("perspective_crf", "plain_crf_accurate", "plain_crf_fast", "prepare", "zoom"),
)
_LONGEST_EXPORT = 600  # Seconds.


def model_files(folder: Path) -> OwnFiles:
    """Every command that writes a model or a run shares this record."""
    own = OwnFiles(folder, "model")
    if not own.names:
        own.adopt(_unrecorded_files(folder))
    return own


def check_replaceable(folder: Path, overwrite: bool) -> None:
    """Raises unless a new model may go there. Call it before the work, so that none is wasted."""
    if not is_empty(folder) and not overwrite:
        raise FoveaNetError(f"{folder} is not empty. Choose another folder, or pass --overwrite.")
    own = model_files(folder)
    own.check(own.names)


def _unrecorded_files(folder: Path) -> list[str]:
    """For a folder of release 0.1.0, and for a download or a clone, which lack the hidden record."""
    model = ["manifest.json", *(f"{part}.safetensors" for part in _FIRST_PARTS)]
    run = _fields(folder / "run.json")
    if run.keys() >= {"format_version", "recipe", "finished"}:
        return ["run.json", *model, *(f"{stage}.checkpoint" for stage in run["recipe"]["stages"])]
    manifest = _fields(folder / "manifest.json")
    if isinstance(listed := manifest.get("checksums"), dict) and listed and "format_version" in manifest:
        present = [name for name in listed if Path(name).name == name and (folder / name).is_file()]
        return ["manifest.json", *(name for name in present if checksum(folder / name) == listed[name])]
    if manifest.get("format_version") != 1 or "working_sizes" not in manifest:
        return []
    names = [*model, *(f"{graph}.onnx" for graph in _FIRST_GRAPHS)]
    times = {name: (folder / name).stat().st_mtime for name in names if (folder / name).exists()}
    exported = statistics.median_low(times.values())
    return [name for name, time in times.items() if time < exported + _LONGEST_EXPORT]  # A later one is the user's.


def _fields(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}
