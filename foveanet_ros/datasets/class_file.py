"""A network's classes, from a well-known list or from the user's file."""

import colorsys
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from foveanet_ros.datasets.classes import CAMVID, CITYSCAPES, CLASS_LISTS, VOID, DataError, plain_name
from foveanet_ros.errors import describe
from foveanet_ros.manifest import SemanticClass

_KNOWN = {entry.name: entry for entry in (*CITYSCAPES, *CAMVID)}
_GOLDEN_RATIO = 0.618034  # Steps of this much of the colour wheel stay apart.
_LARGEST_FILE = 1 << 20
_NUMBERED = re.compile(r"(\d+)\s*[\s:,;]\s*(\S.*)")


def read_classes(choice: str) -> tuple[SemanticClass, ...]:
    """A file has one name a line, or a YAML or JSON list or map from id to name, such as Hugging Face's `id2label`."""
    if choice.lower() in CLASS_LISTS:
        return CLASS_LISTS[choice.lower()]
    path = Path(choice).expanduser()
    if not path.is_file():
        raise DataError(f"--classes takes {', '.join(CLASS_LISTS)} or a file, and there is no file {path}.")
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is over 1 MiB")
        text = path.read_text(encoding="utf-8-sig")
        entries = _from_structure(text) if path.suffix.lower() in (".json", ".yaml", ".yml") else _from_lines(text)
        if not 2 <= len(entries) <= VOID:
            raise ValueError(f"it has {len(entries)} classes, and a model has from 2 to {VOID}")
        classes = tuple(complete_class(entry, class_id) for class_id, entry in enumerate(entries))
        if twice := [name for name, count in Counter(entry.name for entry in classes).items() if count > 1]:
            raise ValueError(f"{twice[0]!r} appears twice")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as that.") from None
    except (ValueError, yaml.YAMLError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else " ".join(str(error).split())
        raise DataError(f"{path} is not a list of classes: {cause}.") from None
    return classes


def _from_lines(text: str) -> list[Any]:
    lines = [line.strip() for line in text.rstrip().splitlines()]
    if "" in lines:  # Whether it counts would change every id below it.
        raise ValueError(f"line {lines.index('') + 1} is empty")
    numbered = [match.groups() for match in map(_NUMBERED.fullmatch, lines) if match]
    return _in_order_of_id(numbered) if lines and len(numbered) == len(lines) else lines


def _from_structure(text: str) -> list[Any]:
    loaded = yaml.load(text.expandtabs(), yaml.BaseLoader)  # Every value stays text: a class may be called `no`.
    if isinstance(loaded, dict):
        loaded = next((loaded[key] for key in ("id2label", "classes", "names") if key in loaded), loaded)
    if isinstance(loaded, dict) and all(key.isdigit() for key in loaded):
        return _in_order_of_id(list(loaded.items()))
    if not isinstance(loaded, list):
        raise ValueError("expected a list of names, or a map from each id to its name")
    return loaded


def _in_order_of_id(pairs: list[Any]) -> list[Any]:
    by_id = {int(class_id): entry for class_id, entry in pairs}
    if missing := set(range(len(pairs))) - by_id.keys():
        raise ValueError(f"no class has the id {min(missing)}")
    return [by_id[class_id] for class_id in range(len(pairs))]


def complete_class(entry: Any, class_id: int) -> SemanticClass:
    """What the file leaves out comes from the well-known class of that name, if there is one."""
    fields = entry if isinstance(entry, dict) else {"name": entry}
    if not isinstance(name := fields.get("name"), str) or not name.strip():
        raise ValueError(f"class {class_id} has no name")
    colour = colorsys.hsv_to_rgb(class_id * _GOLDEN_RATIO % 1, 0.75, 0.95)
    unknown = SemanticClass(name=name, category="other", color=tuple(round(255 * part) for part in colour))  # type: ignore[arg-type]
    return SemanticClass.model_validate(_KNOWN.get(plain_name(name), unknown).model_dump() | fields)
