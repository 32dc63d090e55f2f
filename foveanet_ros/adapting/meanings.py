"""What each of the user's labels means in the model's classes: one of them, several, or a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.datasets.class_file import complete_class
from foveanet_ros.datasets.classes import CITYSCAPES, NO_CLASS, VOID, DataError, counterpart, plain_name
from foveanet_ros.manifest import Manifest, SemanticClass

NEW_CATEGORY = "object"  # Not the ground, so a costmap keeps off it.
_UNLABELLED = NO_CLASS | {"other", "ego vehicle", "my car", "own car"}
_PAINT = {"marking", "markings", "lane marking", "lane markings"}  # The model calls paint road.
_ALWAYS_NEW = {"traffic light"}  # Nobody labels one in order to have it called a sign.


@dataclass(frozen=True)
class Meanings:
    classes: tuple[SemanticClass, ...]  # The parent's, and then the new ones.
    known: int  # How many are the parent's.
    labels: tuple[str, ...]
    members: tuple[frozenset[int], ...]  # The ids that each label stands for; empty if it counts as unlabelled.

    @property
    def added(self) -> tuple[SemanticClass, ...]:
        return self.classes[self.known :]

    def describe(self) -> list[str]:
        """A sentence for each label, or "" where its name says it all."""
        lines = []
        for label, members in zip(self.labels, self.members, strict=True):
            names = [self.classes[class_id].name for class_id in sorted(members)]
            if not members:
                lines.append(f"{label} counts as unlabelled.")
            elif min(members) >= self.known:
                lines.append(f"{label} is a new class, with the id {min(members)}.")
            else:
                lines.append("" if names == [label] else f"{label} stands for {', '.join(names)}.")
        return lines

    def allowed(self, scored: Sequence[SemanticClass]) -> NDArray[np.bool_]:
        """For each label up to VOID, which of the `scored` classes a pixel with that label may be.

        Rough outlines run over poles and people, so such a class stands wherever the user never labelled it.
        """
        table = np.zeros((VOID + 1, len(self.classes)), bool)
        table[:, : self.known] = True
        labelled = frozenset().union(*self.members)
        spared = [n for n, entry in enumerate(self.classes) if (entry.thin or entry.road_user) and n not in labelled]
        columns = [self.classes.index(entry) for entry in scored]
        for label, members in enumerate(self.members):
            if members.intersection(columns):
                table[label] = False
                table[label, list(members)] = True
                table[label, spared] = min(members) < self.known
        return table[:, columns]


def find_meanings(
    parent: Manifest,
    labels: Sequence[SemanticClass],
    drawn: Sequence[bool],
    new: Mapping[str, str],
    merge: Mapping[str, Sequence[str]],
) -> Meanings:
    """The user's choices: `new` gives labels and their categories, or "". `merge` gives labels and their classes."""
    new = {plain_name(name): category for name, category in new.items()}
    merge = {plain_name(name): names for name, names in merge.items()}
    names = [plain_name(label.name) for label in labels]
    _check_choices(parent, names, new, merge)
    drawn_names = {name for name, is_drawn in zip(names, drawn, strict=True) if is_drawn}
    is_public_list = set(names) >= {entry.name for entry in CITYSCAPES}
    apart = set() if is_public_list else drawn_names
    classes, members = list(parent.classes), []
    for label, name in zip(labels, names, strict=True):
        if name not in drawn_names:
            found: frozenset[int] | None = frozenset()
        elif name in merge:
            found = frozenset(_class_id(part, parent) for part in merge[name])
        else:
            found = None if name in new else _known_members(name, parent.classes, apart)
        if found is None:
            found = frozenset({len(classes)})
            classes.append(_new_class(label.name, new.get(name, ""), len(classes)))
        members.append(found)
    if len(classes) > VOID:
        raise DataError(f"The model would have {len(classes)} classes, over the limit of {VOID}.")
    return Meanings(tuple(classes), len(parent.classes), tuple(label.name for label in labels), tuple(members))


def _check_choices(
    parent: Manifest, labels: Sequence[str], new: Mapping[str, str], merge: Mapping[str, Sequence[str]]
) -> None:
    for name in (*new, *merge):
        if name not in labels:
            raise DataError(f"There is no label {name!r}. The labels are {', '.join(labels)}.")
        if name in new and name in merge:
            raise DataError(f"{name!r} cannot both be new and merge other classes.")
    categories = sorted({NEW_CATEGORY, *(entry.category for entry in parent.classes)})
    for name, category in new.items():
        if any(plain_name(entry.name) == name for entry in parent.classes):
            raise DataError(f"{name!r} is not new: {parent.name} has that class.")
        if category and category not in categories:
            raise DataError(f"There is no category {category!r}. Choose from {', '.join(categories)}.")


def _class_id(name: str, parent: Manifest) -> int:
    class_id = counterpart(name, parent.classes)
    if class_id is None:
        raise DataError(f"{parent.name} has no class {name!r}. It has {', '.join(c.name for c in parent.classes)}.")
    return class_id


def _known_members(name: str, classes: Sequence[SemanticClass], apart: set[str]) -> frozenset[int] | None:
    """None for a new class. `apart` are the labels that the user chose to tell apart, such as `vehicle` and `truck`."""
    class_id = counterpart(name, classes)
    if class_id is not None:
        whole = plain_name(classes[class_id].name)
        return None if whole != name and (whole in apart or name in apart & _ALWAYS_NEW) else frozenset({class_id})
    if name in _UNLABELLED:
        return frozenset()
    road = counterpart("road", classes)
    movable = frozenset(n for n, entry in enumerate(classes) if entry.road_user)
    if name == "movable" and movable:
        return movable
    if road is not None and name in _PAINT:
        return frozenset({road})
    if road is not None and name == "undrivable":
        return frozenset(range(len(classes))) - movable - {road}
    return frozenset(n for n, entry in enumerate(classes) if entry.category == name) or None


def _new_class(name: str, category: str, class_id: int) -> SemanticClass:
    """It is no road user, since the detector does not learn it. The refiners spare it, since it may be small."""
    entry = complete_class(name, class_id)
    category = category or (NEW_CATEGORY if entry.category == "other" else entry.category)
    return entry.model_copy(update={"category": category, "road_user": False, "thin": True})
