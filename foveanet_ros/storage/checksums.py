"""Notices a model file that differs from what was exported."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from foveanet_ros.errors import ModelError


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):  # An output bag may not fit in memory.
            digest.update(block)
    return digest.hexdigest()


def checksums_of(folder: Path) -> dict[str, str]:
    """For a manifest: every graph's and weight file's."""
    return {path.name: checksum(path) for path in sorted(folder.iterdir()) if path.suffix in (".onnx", ".safetensors")}


def check_files(folder: Path, checksums: Mapping[str, str]) -> None:
    for name, expected in checksums.items():
        path = folder / Path(name).name
        try:
            found = checksum(path)
        except OSError as error:
            raise ModelError(f"Cannot read {path} ({error.strerror}). Copy or export the model again.") from None
        if found != expected:
            raise ModelError(
                f"{path} is damaged or from another model: it does not have the checksum in the manifest. "
                "Copy or export the model again."
            )
