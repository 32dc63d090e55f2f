"""From one camera's mask to the cost of each sample of its polar grid.

A camera sees road under a bumper or a lorry's bed, so a vehicle is nearer than it appears. By how much is bounded
twice: its body is at most `clearance` above the road, and it stands out only so far beyond its wheels.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Pixels
from foveanet_ros.ground.classes import DOUBTFUL, LETHAL, PERSON, VEHICLE, is_thing
from foveanet_ros.ground.polar import PolarGrid
from foveanet_ros.ground.settings import GroundSettings

OVERHANG = 1.0  # Metres by which a body may stand out beyond its wheels, or a person beyond their feet.
TO_A_WHEEL = 3.0  # Metres sideways, at most, from any part of a vehicle. A bus has 6 m between its axles.
TO_A_FOOT = 0.6
RAGGED_EDGE = 0.6
_GROUP = 4


class Samples(NamedTuple):
    """Some samples of a polar grid, in the order of rows."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]

    def where(self, chosen: NDArray[np.bool_]) -> "Samples":
        return Samples(self.rows[chosen], self.columns[chosen])


@dataclass(frozen=True)
class FreeSpace:
    costs: Pixels  # Of each sample, or else `DOUBTFUL` or `UNSEEN`.
    # These are in `costs` too, but may be narrower than a cell of the costmap.
    occupied: Samples
    under_vehicles: Samples  # Perhaps.


def free_space(
    grid: PolarGrid, mask: Pixels, confidence: Pixels | None, roles: Pixels, settings: GroundSettings
) -> FreeSpace:
    seen = np.asarray(cv2.LUT(grid.sample(mask), roles), np.uint8)
    things = is_thing(seen)
    unknown = things  # They hide the ground behind them.
    if confidence is not None:
        unknown = things | (grid.sample(confidence) < round(255 * settings.min_confidence))
    costs = np.maximum(seen, unknown.view(np.uint8) * np.uint8(DOUBTFUL))

    under, bodies = _vehicles(grid, seen, things, settings.clearance)
    occupied = Samples(*np.concatenate([_feet(grid, seen, things), bodies], axis=1))
    costs[under] = DOUBTFUL
    costs[occupied] = LETHAL
    return FreeSpace(costs, occupied, under)


def _feet(grid: PolarGrid, seen: Pixels, things: NDArray[np.bool_]) -> Samples:
    """Where things meet the ground. A person's arm only seems to, far behind the person."""
    feet = _starts(things)
    feet = feet.where((feet.columns < grid.near_columns) & ~_on_an_edge(grid, things, feet, RAGGED_EDGE))
    is_person = seen[feet] == PERSON
    people, raised = feet.where(is_person), np.zeros_like(is_person)
    nearest = _nearest_beside(grid, people, TO_A_FOOT).min(axis=0)
    raised[is_person] = grid.distances[people.columns] > nearest + OVERHANG
    return feet.where(~raised)


def _vehicles(grid: PolarGrid, seen: Pixels, things: NDArray[np.bool_], clearance: float) -> tuple[Samples, Samples]:
    """The ground that may be under a vehicle, and the part of it that very likely is."""
    starts = _starts(seen == VEHICLE)
    apparent = grid.distances[starts.columns]
    wheels = _nearest_beside(grid, starts, TO_A_WHEEL)
    fronts = np.maximum(apparent * max(1 - clearance / grid.height, 0), wheels.min(axis=0) - OVERHANG)
    under = _stretches(grid, fronts, starts)

    # A body is just before where it appears, and between wheels on both sides.
    axles = wheels.max(axis=0)
    likely = np.minimum(apparent - OVERHANG, np.where(axles >= fronts, axles, np.inf))
    solid = ~_on_an_edge(grid, things, starts, 2 * OVERHANG)
    bodies = _stretches(grid, np.maximum(fronts, likely)[solid], starts.where(solid))
    return under.where(seen[under] < LETHAL), bodies.where(seen[bodies] <= LETHAL)


def _starts(where: NDArray[np.bool_]) -> Samples:
    """The nearest sample of each stretch along a bearing."""
    starts = where.copy()
    starts[:, 1:] &= ~where[:, :-1]
    return Samples(*np.divmod(np.flatnonzero(starts), where.shape[1]))


def _on_an_edge(grid: PolarGrid, things: NDArray[np.bool_], starts: Samples, metres: float) -> NDArray[np.bool_]:
    """Whether the next bearing meets a thing this much earlier. One along a thing's side goes in and out of it."""
    earlier = np.maximum(starts.columns - round(metres / grid.step), 0)
    left, right = np.minimum(starts.rows + 1, len(things) - 1), np.maximum(starts.rows - 1, 0)
    return (things[left, earlier] | things[right, earlier]) & (earlier > 0)


def _nearest_beside(grid: PolarGrid, samples: Samples, metres: float) -> NDArray[Any]:
    """For each sample, the distance of the nearest within `metres` of its bearing: a row for each side."""
    distances = grid.distances[samples.columns]
    if not len(distances):
        return np.empty((2, 0))
    # Bearings are taken in groups, which is quicker and errs on the safe side.
    groups, firsts = np.unique(samples.rows // _GROUP, return_index=True)
    nearest = np.minimum.reduceat(distances, firsts)
    spans = np.ceil(np.minimum(metres / nearest, np.pi / 2) / (_GROUP * grid.bearing_step))
    offsets = groups[:, None] - groups
    beside = np.where(np.abs(offsets) <= spans, nearest, np.inf)
    sides = [beside.min(axis=1, where=side, initial=np.inf) for side in (offsets >= 0, offsets <= 0)]
    return np.array(sides)[:, np.searchsorted(groups, samples.rows // _GROUP)]


def _stretches(grid: PolarGrid, distances: NDArray[Any], ends: Samples) -> Samples:
    """The samples within reach from each distance up to its end."""
    lasts = np.minimum(ends.columns, grid.near_columns)
    firsts = np.clip(distances / grid.step, 0, lasts).astype(np.intp)
    lengths = lasts - firsts
    columns = np.arange(lengths.sum()) + np.repeat(lasts - np.cumsum(lengths), lengths)
    return Samples(np.repeat(ends.rows, lengths), columns)
