"""The class lists of the public data sets, and how one list's names map onto another's."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.manifest import OBSTACLE, SemanticClass

VOID = 255


class DataError(FoveaNetError):
    """A data set or a recipe cannot be used as it is."""


class UnknownClassError(DataError):
    def __init__(self, names: Sequence[str], classes: Sequence[SemanticClass]) -> None:
        self.names = names
        old, new = names[0], classes[0].name
        super().__init__(
            f"The model has no class for {some(map(repr, names), 20)}; it has "
            f"{', '.join(entry.name for entry in classes)}. Give it one, as with `rename: {{{old}: {new}}}` in a "
            f"recipe or `--rename '{old}={new}'`, or rename it to null to ignore it."
        )


def some(items: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    names = list(map(str, items))
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _classes(*rows: tuple[str, str, tuple[int, int, int]]) -> tuple[SemanticClass, ...]:
    return tuple(
        SemanticClass(
            name=name,
            category=category,
            color=color,
            road_user=category in ("human", "vehicle"),
            thin=category in ("human", "object") or name in ("motorcycle", "bicycle"),
        )
        for name, category, color in rows
    )


CAMVID = _classes(
    ("sky", "sky", (70, 130, 180)),
    ("building", "construction", (70, 70, 70)),
    ("pole", "object", (153, 153, 153)),
    ("road", "flat", (128, 64, 128)),
    ("sidewalk", "flat", (244, 35, 232)),
    ("vegetation", "nature", (107, 142, 35)),
    ("sign", "object", (220, 220, 0)),
    ("fence", "construction", (190, 153, 153)),
    ("vehicle", "vehicle", (0, 0, 142)),
    ("pedestrian", "human", (220, 20, 60)),
    ("cyclist", "human", (255, 128, 0)),
)
CITYSCAPES = _classes(
    ("road", "flat", (128, 64, 128)),
    ("sidewalk", "flat", (244, 35, 232)),
    ("building", "construction", (70, 70, 70)),
    ("wall", "construction", (102, 102, 156)),
    ("fence", "construction", (190, 153, 153)),
    ("pole", "object", (153, 153, 153)),
    ("traffic light", "object", (250, 170, 30)),
    ("traffic sign", "object", (220, 220, 0)),
    ("vegetation", "nature", (107, 142, 35)),
    ("terrain", "nature", (152, 251, 152)),
    ("sky", "sky", (70, 130, 180)),
    ("person", "human", (220, 20, 60)),
    ("rider", "human", (255, 0, 0)),
    ("car", "vehicle", (0, 0, 142)),
    ("truck", "vehicle", (0, 0, 70)),
    ("bus", "vehicle", (0, 60, 100)),
    ("train", "vehicle", (0, 80, 100)),
    ("motorcycle", "vehicle", (0, 0, 230)),
    ("bicycle", "vehicle", (119, 11, 32)),
)
CLASS_LISTS = {"camvid": CAMVID, "cityscapes": CITYSCAPES}

# The values in the label images of Cityscapes and KITTI.
CITYSCAPES_IDS = (
    *("unlabeled", "ego vehicle", "rectification border", "out of roi", "static", "dynamic", "ground", "road"),
    *("sidewalk", "parking", "rail track", "building", "wall", "fence", "guard rail", "bridge", "tunnel", "pole"),
    *("polegroup", "traffic light", "traffic sign", "vegetation", "terrain", "sky", "person", "rider", "car"),
    *("truck", "bus", "caravan", "trailer", "train", "motorcycle", "bicycle"),
)
UNSCORED_IN_CITYSCAPES = frozenset(CITYSCAPES_IDS) - {entry.name for entry in CITYSCAPES}

# What a class is part of, where the model does not have the class itself.
PART_OF = {
    **dict.fromkeys(("wall", "bridge", "tunnel"), "building"),
    **dict.fromkeys(("traffic light", "traffic sign"), "sign"),
    **dict.fromkeys(("car", "truck", "bus", "caravan", "trailer", "train"), "vehicle"),
    **dict.fromkeys(("rider", "motorcycle", "bicycle"), "cyclist"),
    "guard rail": "fence",
    "polegroup": "pole",
    **dict.fromkeys(("terrain", "tree"), "vegetation"),
    "pavement": "sidewalk",
    "signsymbol": "sign",
    "bicyclist": "cyclist",
    "person": "pedestrian",
    "pedestrian": "person",
}
# What tools call the pixels that nobody labelled.
NO_CLASS = frozenset({"background", "void", "unlabeled", "unlabelled", "ignore"})


def plain_name(name: str) -> str:
    """`Traffic_Light` is `traffic light`."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def counterpart(name: str, classes: Sequence[SemanticClass]) -> int | None:
    """The id of the class of this name, or else of the one that it is part of."""
    ids = {plain_name(entry.name): n for n, entry in enumerate(classes)}
    return ids.get(plain_name(name), ids.get(PART_OF.get(plain_name(name), "")))


def class_lookup(
    names: Sequence[str],
    classes: Sequence[SemanticClass],
    rename: Mapping[str, str | None] | None = None,
    optional: Collection[str] = (),
) -> NDArray[np.uint8]:
    """A table of 256 entries, from a position in `names` to an id in `classes`, or to VOID.

    A name that has no counterpart is an error, unless it is `optional`, in NO_CLASS, or renamed to None.
    """
    ids = {entry.name: n for n, entry in enumerate(classes)}
    rename = {**{plain_name(old): new for old, new in (rename or {}).items()}, **(rename or {})}
    table = np.full(256, VOID, np.uint8)
    unmatched = []
    for value, original in enumerate(names):
        name = rename.get(original, rename.get(plain_name(original), original))
        if name is None:
            continue
        if name in ids:
            table[value] = ids[name]
        elif name in optional and not ids.keys() <= {entry.name for entry in (*CAMVID, OBSTACLE)}:
            continue  # Cityscapes' own protocol ignores a bridge, where CamVid calls it a building.
        elif (class_id := counterpart(name, classes)) is not None:
            table[value] = class_id
        elif name not in optional and plain_name(name) not in NO_CLASS:
            unmatched.append(name)
    if unmatched:
        raise UnknownClassError(unmatched, classes)
    return table
