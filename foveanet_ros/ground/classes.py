"""What each of a model's classes means on the ground."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import SemanticClass

# A class's role is its cost if it is ground, and otherwise one of these.
LETHAL = 100  # Ground that the user forbids. It hides nothing.
THING = 101  # Stands on the ground.
VEHICLE = 102  # A thing with road in sight underneath.
PERSON = 103  # A thing with ground in sight under its arms and between its legs.
DOUBTFUL = 254
UNSEEN = 255

OFF_ROAD_COST = 50


def roles(classes: Sequence[SemanticClass], costs: Mapping[str, int]) -> Pixels:
    """A table of 256 entries, from a mask's values to roles."""
    names = [entry.name for entry in classes]
    if strangers := sorted(costs.keys() - names):
        raise FoveaNetError(f"Wrong setting. costs: the model has no class {strangers[0]}. It has {', '.join(names)}.")
    flat = [entry.name for entry in classes if entry.category == "flat"]
    road = [name for name in flat if "road" in name or "marking" in name] or flat[:1]
    table = np.full(256, UNSEEN, np.uint8)
    for class_id, entry in enumerate(classes):
        if entry.name in flat:
            table[class_id] = costs.get(entry.name, 0 if entry.name in road else OFF_ROAD_COST)
        elif costs.get(entry.name, LETHAL) < LETHAL:
            table[class_id] = costs[entry.name]
        elif entry.category == "sky":
            table[class_id] = DOUBTFUL  # Under the horizon, so the ground is not where the mount puts it.
        else:
            table[class_id] = {"vehicle": VEHICLE, "human": PERSON}.get(entry.category, THING)
    return table


def is_thing(seen: Pixels) -> NDArray[np.bool_]:
    return (seen >= THING) & (seen <= PERSON)


def is_detected(entry: SemanticClass) -> bool:
    """Whether each patch of this class is an object of its own, unlike a building or a tree."""
    return entry.road_user or "obstacle" in (entry.name, entry.category)
