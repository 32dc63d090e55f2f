"""A list of classes, as people and labelling tools write it. Data sets and `foveanet import` share it."""

import colorsys
import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from foveanet_ros.datasets.classes import CAMVID, CITYSCAPES, CLASS_LISTS, VOID, DataError, plain_name
from foveanet_ros.errors import describe
from foveanet_ros.manifest import SemanticClass

Fields = dict[str, Any]  # Some of those of a `SemanticClass`, and always its name.

_KNOWN = {entry.name: entry for entry in (*CITYSCAPES, *CAMVID)}
_GOLDEN_RATIO = 0.618034  # Steps of this much of the colour wheel stay apart.
_LARGEST_FILE = 1 << 20
_LONGEST_LINE = 500

_GAP = r"[\s,;:=]+"
_ID = r"(?P<id>\d+)"
_NAME = r"(?P<name>[^\s,;:=].*?)"
_COLOUR = rf"(?P<colour>#[0-9a-fA-F]{{6}}|\d+{_GAP}\d+{_GAP}\d+)"
_COLOUR_ROWS = (
    rf"(?P<name>[^:]+):\s*{_COLOUR}?\s*:[^:]*:[^:]*",  # CVAT's labelmap.txt.
    _GAP.join([_ID, _COLOUR, _NAME]),
    _GAP.join([_COLOUR, _NAME]),
    _GAP.join([_ID, _NAME, _COLOUR]),
    _GAP.join([_NAME, _COLOUR]),
)
_NUMBERED_ROWS = _GAP.join([_ID, _NAME]), rf"{_NAME}\s*[\t,;:=]\s*{_ID}"
_COLUMNS = {
    **dict.fromkeys(("name", "class", "class name", "label"), "name"),
    **dict.fromkeys(("id", "class id", "index", "value", "pixel value"), "id"),
    **{word: word[0] for word in ("r", "g", "b", "red", "green", "blue")},
    **dict.fromkeys(("color", "colour", "hex", "rgb"), "colour"),
}
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}\b)")


def read_classes(choice: str) -> tuple[SemanticClass, ...]:
    """A model's classes: a well-known list, or a file whose ids run from 0."""
    if choice.lower() in CLASS_LISTS:
        return CLASS_LISTS[choice.lower()]
    path = Path(choice).expanduser()
    if not path.is_file():
        raise DataError(f"--classes takes {', '.join(CLASS_LISTS)} or a file, and there is no file {path}.")
    entries = read_class_file(path)
    with _explaining(path):
        if missing := set(range(len(entries))) - entries.keys():
            raise ValueError(f"no class has the id {min(missing)}")
        if len(entries) < 2:
            raise ValueError(f"it has one class, and a model has from 2 to {VOID}")
        classes = tuple(complete_class(fields, class_id) for class_id, fields in entries.items())
        if twice := [name for name, count in Counter(entry.name for entry in classes).items() if count > 1]:
            raise ValueError(f"{twice[0]!r} appears twice")
    return classes


def read_class_file(path: Path) -> dict[int, Fields]:
    """By id. The file has a class on each line, or a YAML or JSON list or map, such as Hugging Face's `id2label`."""
    with _explaining(path):
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is over 1 MiB")
        text = read_text(path)
        rows = _from_structure(text) if path.suffix.lower() in (".json", ".yaml", ".yml") else _from_lines(text)
        if not 0 < len(rows) <= VOID:
            raise ValueError(f"it has {len(rows)} classes, and a model has from 2 to {VOID}")
        entries: dict[int, Fields] = {}
        for class_id, entry in sorted(rows, key=lambda row: row[0]):
            if class_id in entries:
                raise ValueError(f"two classes have the id {class_id}")
            entries[class_id] = entry if isinstance(entry, dict) else {"name": entry}
            complete_class(entry, class_id)
    return entries


def complete_class(entry: Any, class_id: int) -> SemanticClass:
    """From a name or some fields. The others come from the well-known class of that name, if there is one."""
    fields = entry if isinstance(entry, dict) else {"name": entry}
    if not isinstance(name := fields.get("name"), str) or not name.strip():
        raise ValueError(f"class {class_id} has no name")
    colour = colorsys.hsv_to_rgb(class_id * _GOLDEN_RATIO % 1, 0.75, 0.95)
    unknown = SemanticClass(name=name, category="other", color=tuple(round(255 * part) for part in colour))  # type: ignore[arg-type]
    return SemanticClass.model_validate(_KNOWN.get(plain_name(name), unknown).model_dump() | fields)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def load_yaml(text: str) -> Any:
    return yaml.load(text.expandtabs(), yaml.BaseLoader)  # Every value stays text: a class may be called `no`.


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, csv.Error, yaml.YAMLError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else " ".join(str(error).split())
        raise DataError(f"{path} is not a list of classes: {cause}.") from None


def _from_lines(text: str) -> list[tuple[int, Any]]:
    stripped = enumerate(map(str.strip, text.rstrip().splitlines() or [""]), 1)
    lines = {number: line for number, line in stripped if not _COMMENT.match(line)}
    if too_long := [number for number, line in lines.items() if len(line) > _LONGEST_LINE]:
        raise ValueError(f"line {too_long[0]} is over {_LONGEST_LINE} characters")
    if rows := _from_columns(lines) or _from_table(lines):
        return rows
    if empty := [number for number, line in lines.items() if not line]:
        raise ValueError(f"line {empty[0]} is empty")  # Whether it counts would change every id below it.
    return list(enumerate(lines.values()))


def _from_columns(lines: dict[int, str]) -> list[tuple[int, Any]]:
    """A spreadsheet, by its header. Nothing, if the first line is none."""
    filled = {number: line for number, line in lines.items() if line.strip(",;\t")}
    header = next(iter(filled.values()), "")
    delimiter = max(",;\t", key=header.count)
    keys = [_COLUMNS.get(plain_name(title.strip(' "'))) for title in header.split(delimiter)]
    if "name" not in keys or len(keys) < 2:
        return []
    rows = []
    for position, number in enumerate(list(filled)[1:]):
        values = next(csv.reader([filled[number]], delimiter=delimiter, skipinitialspace=True))
        cells = {key: "" for key in keys if key} | {
            key: value.strip() for key, value in zip(keys, values, strict=False) if key
        }
        if "r" in cells:
            cells["colour"] = " ".join(cells.get(channel, "") for channel in "rgb")
        if not (re.fullmatch(_ID, cells.get("id", "0")) and re.fullmatch(_COLOUR, cells.get("colour", "0 0 0"))):
            raise ValueError(f"line {number}, {filled[number]!r}, needs whole numbers for its id and its colour")
        rows.append(_row(cells, position))
    return rows


def _from_table(lines: dict[int, str]) -> list[tuple[int, Any]]:
    """Rows with ids or colours, all in one form. Nothing, if the lines are bare names."""
    cells = {number: re.sub(r'["()\[\]]', "", line).strip(" \t,;") for number, line in lines.items()}
    rows = {number: row for number, row in cells.items() if row}
    forms = [
        {number: match for number, row in rows.items() if (match := re.fullmatch(form, row))}
        for form in (*_COLOUR_ROWS, *_NUMBERED_ROWS)
    ]
    best = max(forms[: len(_COLOUR_ROWS)], key=len) or max(forms, key=len)
    if best and len(best) == len(rows):
        return [_row(match.groupdict(), position) for position, match in enumerate(best.values())]
    if len(best) > len(rows) / 2 or any(forms[: len(_COLOUR_ROWS)]):
        odd = min(rows.keys() - best.keys())
        raise ValueError(f"line {odd}, {lines[odd]!r}, is not in the form of line {min(best)}")
    return []


def _row(cells: dict[str, str], position: int) -> tuple[int, Fields]:
    fields: Fields = {"name": cells["name"].strip()}
    if colour := cells.get("colour"):
        fields["color"] = tuple(bytes.fromhex(colour[1:]) if colour[0] == "#" else map(int, re.split(_GAP, colour)))
    return int(cells.get("id", position)), fields


def _from_structure(text: str) -> list[tuple[int, Any]]:
    loaded = load_yaml(text)
    if isinstance(loaded, dict):
        loaded = next((loaded[key] for key in ("id2label", "classes", "names") if key in loaded), loaded)
    if isinstance(loaded, dict) and all(key.isdigit() for key in loaded):
        return [(int(class_id), entry) for class_id, entry in loaded.items()]
    if not isinstance(loaded, list):
        raise ValueError("expected a list of names, or a map from each id to its name")
    return list(enumerate(loaded))
