"""The plan of an endless street: where the road runs, what it is paved with, and what stands or moves on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveanet_ros.sample import scenery, traffic
from foveanet_ros.sample.paint import Texture, lit, noise
from foveanet_ros.sample.raster import Panel
from foveanet_ros.sample.scenery import LOT

SPEED = 8.0  # The camera's, in metres a second.
LANE = 1.6  # Offsets are metres to the right of the centre line.
CRATE = -0.15  # Between the lanes, where the traffic just clears it.
KERBS = -5.4, 4.6
PAVED = 10.0  # The paving reaches this far to each side, and repeats after twice that along the street.
SIGHT = 190.0
_FRONTS = {-1: -8.6, 1: 8.0}
_BEND, _BEND_RATE = 16.0, 2 * np.pi / 420


def centre(z: ArrayLike) -> NDArray[np.floating]:
    """The centre line's x. It swings from side to side."""
    return _BEND * np.sin(np.multiply(z, _BEND_RATE))


def slope(z: float) -> float:
    return float(_BEND * _BEND_RATE * np.cos(z * _BEND_RATE))


@dataclass(frozen=True)
class Thing:
    panels: list[Panel]
    offset: float
    z: float
    length: float = 1.0
    road_user: bool = False


class Street:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        rng = np.random.default_rng(seed)
        self.paving = _paving(rng)
        self.clouds = noise(rng, (96, 512), 6, 14, 14, 30, 30, 30)
        self._houses = {side: [scenery.house(rng, side) for _ in range(7)] for side in _FRONTS}
        self._gardens = {side: scenery.garden(rng, side) for side in _FRONTS}
        self._lamps = {side: scenery.lamp(side) for side in _FRONTS}
        self._trees = [scenery.tree(rng) for _ in range(3)]
        self._signs = [scenery.sign(rng) for _ in range(5)]
        self._cars = {way: [traffic.car(rng, paint, way) for paint in traffic.PAINTS] for way in (False, True)}
        self._people = {cycling: [traffic.person(rng, cycling) for _ in range(5)] for cycling in (False, True)}
        self._crate = scenery.crate(rng)

    def things(self, time: float) -> Iterator[Thing]:
        """All that the camera may see."""
        here = SPEED * time
        for lot in range(int(here // LOT), int((here + SIGHT) // LOT)):
            for side in _FRONTS:
                yield from self._lot(lot, side)
        for _, z in _procession(time, first=22, spacing=130, speed=0):
            yield Thing(self._crate, CRATE, z)
        for n, gap in enumerate((19 + 3 * np.sin(time / 2), 58.0)):
            yield Thing(self._cars[False][n + 1], LANE - 0.3, here + gap, 4, road_user=True)
        for n, z in _procession(time, first=24, spacing=41, speed=-7):
            yield Thing(self._cars[True][n % 5], -LANE, z, 4, road_user=True)
        for n, z in _procession(time, first=13, spacing=24, speed=7):
            yield Thing(self._pose(n, time, cycling=True), 3.6, z, road_user=True)
        for offset, first, spacing in (6.0, 11, 19), (6.9, 17, 31), (-6.9, 15, 23):
            for n, z in _procession(time, first, spacing, speed=1.3):
                yield Thing(self._pose(n + first, time, cycling=False), offset, z, road_user=True)

    def _pose(self, n: int, time: float, cycling: bool) -> list[Panel]:
        return self._people[cycling][n % 5][int((time + 0.37 * n) * traffic.POSES) % traffic.POSES]

    def _lot(self, lot: int, side: int) -> Iterator[Thing]:
        rng, z, kerb = np.random.default_rng([self._seed, lot, side + 1]), lot * LOT, KERBS[side > 0]
        if (lot + 2 * side) % 7 in (3, 4):
            yield Thing(self._houses[side][rng.integers(7)], _FRONTS[side] + side * 9, z, LOT)
            yield Thing(self._gardens[side], _FRONTS[side], z, LOT)
            yield Thing(self._trees[rng.integers(3)], _FRONTS[side] + side * 1.3, z + rng.uniform(5, 9))
        else:
            yield Thing(self._houses[side][rng.integers(7)], _FRONTS[side], z, LOT)
        if (lot + (side > 0)) % 3 == 0:
            yield Thing(self._lamps[side], kerb + side * 0.5, z + 2)
        elif side > 0 and lot % 3 == 1:
            yield Thing(self._signs[rng.integers(5)], kerb + 0.6, z + 4)
        if side < 0 and lot % 4 in (1, 2):
            yield Thing(self._cars[True][rng.integers(5)], kerb + 1.1, z + rng.uniform(0, 4), 4, road_user=True)


def _procession(time: float, first: float, spacing: float, speed: float) -> Iterator[tuple[int, float]]:
    """The number and the z of each road user in sight, of an endless line of them."""
    start = first + speed * time
    behind = int((SPEED * time - start) // spacing)
    for n in range(behind, behind + int(0.7 * SIGHT / spacing) + 1):
        yield n, start + n * spacing


def _paving(rng: np.random.Generator) -> Texture:
    side, slab, paint = 2 * PAVED, (150, 145, 138), (214, 214, 206)
    ground = Texture(side, side, 50, (98, 99, 103))
    offsets = np.linspace(-PAVED, PAVED, ground.pixels.shape[1])
    ground.shade(1 + 0.05 * np.cos(offsets * 2 * np.pi / LANE))  # Wheel tracks.
    for y in np.arange(0, side, 5):
        ground.box(PAVED - 0.06, y, 0.12, 2.5, paint)
    ground.box(PAVED + 3.0, 0, 0.1, side, paint)
    for kerb, outwards in zip(KERBS, (-1, 1), strict=True):
        edge = PAVED + kerb
        ground.box(edge, 0, outwards * PAVED, side, lit(slab, 0.7))
        for column, x in enumerate(np.arange(0.3, 6, 0.6).tolist()):
            for y in np.arange(-0.5 * (column % 2), side):
                ground.box(edge + outwards * x, y, outwards * 0.56, 0.94, lit(slab, rng.uniform(0.92, 1.08)))
        ground.box(edge, 0, -outwards * 0.25, side, (78, 77, 76))
        ground.box(edge, 0, outwards * 0.25, side, (62, 60, 58))
        for y in np.arange(side):
            ground.box(edge + outwards * 0.04, y, outwards * 0.2, 0.95, lit(slab, rng.uniform(0.66, 0.76)))
            ground.box(edge + outwards * 0.24, y, outwards * 0.18, 0.95, lit(slab, rng.uniform(1.1, 1.25)))
    ground.weather(rng, 0.055, 0.02, 0.02, 0.08, 0.5, 2)
    return ground
