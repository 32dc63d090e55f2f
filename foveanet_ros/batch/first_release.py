"""Reads the output folders of release 0.1.0, whose receipts list no checksums."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from foveanet_ros.batch.layout import LAYOUT, outputs_of, result_files
from foveanet_ros.media.inputs import Kind
from foveanet_ros.settings import Settings
from foveanet_ros.storage.own_files import STATE

REPORT = r'\{\n  "format_version": 1,\n  "classes": \[.*\]\n\}\n'
_SHIPPED_MODEL = "a5bc2301bf4e7b243dc01dd276fe255018593ebcc7824c374f457e1dee92c1d1"  # Its digest, with no ego mask.


def files_of(folder: Path, kind: Kind, name: str, receipt: Path) -> list[str]:
    """The results that are no newer than their receipt, which was written last. None if a later release wrote it."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        outputs = outputs_of(kind, name)  # An interrupted run has emptied the receipt.
        if text := receipt.read_bytes():
            fields = json.loads(text)
            outputs = fields["outcome"]["outputs"] if fields["made_from"]["format_version"] == 1 else []
        written = receipt.stat().st_mtime_ns
        files = result_files(folder, kind, outputs)
        return [file for file in files if os.lstat(folder / file).st_mtime_ns <= written]
    return []


def all_files(folder: Path) -> Iterator[str]:
    for kind in LAYOUT:
        receipts = folder / STATE / f"{kind}s"
        for receipt in receipts.rglob("*.json"):
            yield from files_of(folder, kind, str(receipt.relative_to(receipts).with_suffix("")), receipt)


def upgraded(made_from: dict[str, Any], shipped_model: str | None, settings: Settings) -> dict[str, Any]:
    """As today's receipts say it. `shipped_model` is today's digest of it, if the run uses it and no ego mask."""
    digest = made_from["model_and_ego_mask"]
    if digest == _SHIPPED_MODEL and shipped_model:
        digest = shipped_model
    stored = made_from["settings"]
    if stored.get("precision") == "fp16" and settings.precision == "auto":  # Each release's default.
        stored = stored | {"precision": "auto"}
    return made_from | {
        "format_version": 2,
        "settings": Settings(**stored).model_dump(exclude={"model"}),
        "model_and_ego_mask": digest,
    }
