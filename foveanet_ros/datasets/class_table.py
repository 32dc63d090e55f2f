"""What the ids and colours in a data set's masks mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from foveanet_ros.datasets.class_file import complete_class, read_class_file
from foveanet_ros.datasets.classes import plain_name

Colour = tuple[int, int, int]

OWN_FILE = "classes.txt"
# Then those of CVAT, Labelme's converters, Roboflow and copies of CamVid.
FILE_NAMES = OWN_FILE, "label_colors.txt", "labelmap.txt", "class_names.txt", "_classes.csv", "class_dict.csv"


@dataclass(frozen=True)
class ClassTable:
    source: str  # For messages.
    names: tuple[str, ...]
    ids: tuple[int, ...]  # Of each name; none if masks can only hold colours.
    colours: tuple[Colour | None, ...] = ()
    optional: frozenset[str] = frozenset()  # Names that are ignored where the model lacks them.

    @classmethod
    def of_names(cls, source: str, names: Sequence[str], optional: frozenset[str] = frozenset()) -> "ClassTable":
        return cls(source, tuple(names), tuple(range(len(names))), optional=optional)

    @classmethod
    def read(cls, path: Path) -> "ClassTable":
        entries = read_class_file(path)
        names = tuple(fields["name"] for fields in entries.values())
        colours = tuple(complete_class(fields, 0).color if "color" in fields else None for fields in entries.values())
        return cls(str(path), names, tuple(entries), colours if any(colours) else ())


def table_files(*folders: Path) -> list[Path]:
    return [folder / name for folder in dict.fromkeys(folders) for name in FILE_NAMES if (folder / name).is_file()]


def read_tables(paths: Sequence[Path]) -> ClassTable:
    """The first gives the ids. If it has no colours, another may."""
    first, *others = map(ClassTable.read, paths)
    if first.colours or not (coloured := next((table for table in others if table.colours), None)):
        return first
    colours = dict(zip(map(plain_name, coloured.names), coloured.colours, strict=True))
    return replace(first, colours=tuple(colours.get(plain_name(name)) for name in first.names))
