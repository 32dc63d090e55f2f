"""Where each kind of input has its results, under the output folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from foveanet_ros.media.inputs import Kind
from foveanet_ros.storage.own_files import files_under

LAYOUT: dict[Kind, tuple[str, ...]] = {
    "image": ("masks/{}.png", "foveas/{}.csv", "overlays/{}.jpg"),
    "video": ("videos/{}",),
    "bag": ("bags/{}",),
}
_IN_A_FOLDER = {
    "video": re.compile(r"videos/[^/]+/(camera\d+/)?(masks/\d{6,}\.png|fovea\.csv|overlay\.mp4)"),
    "bag": re.compile(r"bags/(?P<name>[^/]+)/((?P=name)\.mcap|metadata\.yaml|overlay_\w+\.mp4)"),
}
_OVERLAY = re.compile(r"overlays/.*|bags/[^/]+/overlay_\w+\.mp4", re.DOTALL)


def needs_overlay_option(file: str) -> bool:
    return bool(_OVERLAY.fullmatch(file))


def outputs_of(kind: Kind, name: str) -> list[str]:
    """The files and folders that an input may get."""
    return [pattern.format(name) for pattern in LAYOUT[kind]]


def result_files(folder: Path, kind: Kind, outputs: Iterable[str]) -> list[str]:
    """The files among these outputs that are named as results are, whoever wrote them."""
    files = [file for output in outputs for file in files_under(folder, output)]
    return files if kind == "image" else [file for file in files if _IN_A_FOLDER[kind].fullmatch(file)]
