"""Finds the vehicle's own body in the frames of a drive.

Paint mirrors the scene, and asphalt and sky hardly change, so still pixels prove little. But the body's outline stays
where it is, and in a moving scene only the edges that point at the vanishing point do that, such as lane lines.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels

Plane = NDArray[np.float32]
Vectors = NDArray[np.complex64]  # x + iy.

SIDE = 256  # Frames are studied as squares of this size.
FEWEST_FRAMES = 8
LEAST_MOTION = 2.0  # Grey levels, on average, between frames that both count.
MOST_STILL = 0.6  # The share of the detail above the ground that may keep its place while the vehicle drives.
FAINT_EDGE = 2.0  # Grey levels for each pixel.
STEADY = 0.4  # An outline gains where its edge is steadier than this, and loses elsewhere.
LEAST_GAIN = 0.06 * SIDE
AHEAD = 0.1 * SIDE  # What lies this near the vanishing point, such as the car in front, moves little.
MOST_FROM_OTHER_SIDES = 0.3 * SIDE  # How far a roof or a pillar may reach in.
_PLACES = np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]


class TooLittleMotionError(FoveaNetError):
    """The body cannot be told from a scene that stands still."""


def shrink(image: Pixels) -> Pixels:
    return np.asarray(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


def has_moved(frame: Pixels, earlier: Pixels) -> bool:
    """Both are shrunk. A wait at a red light would otherwise outweigh the drive."""
    return float(cv2.absdiff(cv2.blur(frame, (3, 3)), cv2.blur(earlier, (3, 3))).mean()) > LEAST_MOTION


def find_body(frames: Iterable[Pixels], width: int, height: int) -> Pixels:
    """From shrunk frames, a mask of this size that is 255 on the body. It is all 0 if no body is in view."""
    stack = np.array(list(frames))
    if len(stack) < FEWEST_FRAMES:
        raise TooLittleMotionError(f"only {len(stack)} of its frames differ, and it takes {FEWEST_FRAMES}")
    direction, axis, strength, change = _edge_statistics(stack)
    detail = strength[: SIDE * 3 // 5] > 2 * FAINT_EDGE
    if np.count_nonzero(detail & (change < strength / 2)[: len(detail)]) > MOST_STILL * np.count_nonzero(detail):
        raise TooLittleMotionError("most of the scene stands still")
    ahead = _vanishing_point(axis.mean(2), change)
    edges = _steady_edges(direction, axis, strength, ahead)
    brightness = stack.mean(0).max(2)
    body = np.zeros((SIDE, SIDE), bool)
    for turns in range(4):
        depth = MOST_FROM_OTHER_SIDES if turns else SIDE - ahead.imag - AHEAD
        for part in _parts_from_below(np.rot90(edges, turns), round(depth)):
            part = np.rot90(part, -turns) & ~body
            if part.any() and _is_body(part, change, brightness):
                body |= part
    smooth = cv2.resize(cv2.GaussianBlur(body.astype(np.float32), (0, 0), 0.8), (width, height))
    return np.where(smooth > 0.5, 255, 0).astype(np.uint8)


def _edge_statistics(stack: Pixels) -> tuple[Vectors, Vectors, Plane, Plane]:
    """Over time: each colour's mean edge direction and axis, and each pixel's edge strength and its deviation."""
    totals = np.zeros((4, SIDE, SIDE, 3), np.complex64)
    slope, energy, direction, axis = totals
    for frame in stack:
        smooth = cv2.GaussianBlur(frame.astype(np.float32), (0, 0), 0.7)
        gradient = cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8) + 1j * cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)
        square = gradient.real**2 + gradient.imag**2
        unit = gradient * (square + FAINT_EDGE**2) ** -0.5
        slope += gradient
        energy += square
        direction += unit
        axis += unit**2  # The same whichever side is brighter: a grey bonnet is darker than some roads only.
    totals /= len(stack)
    change = np.sqrt((energy.real - np.abs(slope) ** 2).clip(0).mean(2))
    return direction, axis, np.sqrt(energy.real.mean(2)), change


def _vanishing_point(axis: Vectors, change: Plane) -> complex:
    """Where the streaks of the moving scene meet, by least squares that forget the lines which pass far from it."""
    normals = np.exp(0.5j * np.angle(axis)).ravel()
    rows = np.column_stack([normals.real, normals.imag])
    offsets = (normals.conj() * _PLACES.ravel()).real
    point = centre = np.full(2, SIDE / 2)
    for tolerance in SIDE / np.array([4, 8, 16, 16, 32, 32]):
        weights = (np.abs(axis) ** 2 * change).ravel() / (1 + ((rows @ point - offsets) / tolerance) ** 2) ** 2
        weighted, pull = rows.T * weights, 0.01 * weights.sum() + 1e-9  # The pull settles it if all lines are parallel.
        point = np.linalg.solve(weighted @ rows + pull * np.eye(2), weighted @ offsets + pull * centre)
    return complex(*point.clip(0.2 * SIDE, 0.7 * SIDE))


def _steady_edges(direction: Vectors, axis: Vectors, strength: Plane, ahead: complex) -> Plane:
    """From 0 to 1, how steadily each pixel lies on an edge that the scene cannot explain."""
    rays = _PLACES - ahead
    across_rays = np.abs(np.cos(np.angle(axis) / 2 - np.angle(rays)[..., None]))
    # Streaks on a road share an axis too, but over a wide area.
    thin_lines = cv2.morphologyEx(np.abs(axis), cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    steadiness = np.maximum(np.abs(direction), 1.5 * thin_lines).clip(0, 1) * (2.5 * across_rays).clip(0, 1)
    on_ridge = strength / (cv2.dilate(strength, np.ones((3, 3), np.uint8)) + 1e-6)
    return (steadiness.max(2) * on_ridge * (np.abs(rays) > AHEAD)).astype(np.float32)


def _parts_from_below(edges: Plane, depth: int) -> Iterator[NDArray[np.bool_]]:
    """The regions under each outline in turn. A dashboard has many, and the bonnet's lies beyond them."""
    rows = np.arange(SIDE)[:, None]
    floor = np.full(SIDE, SIDE - 1)
    while True:
        gains = np.where(rows < floor - 2, edges - STEADY, -STEADY)
        gains[(rows < SIDE - depth) | (rows > floor)] = -SIDE
        gains[rows == floor] = 0
        outline, gained = _best_path(gains, np.where(rows < floor, (STEADY - edges).clip(0.02), 0))
        count, stretches = cv2.connectedComponents((outline < floor).view(np.uint8)[None])
        worthy = [stretches[0] == n for n in range(1, count) if gained[stretches[0] == n].sum() > LEAST_GAIN]
        if not worthy:
            return
        for columns in worthy:
            yield (rows >= outline) & columns
            floor[columns] = outline[columns]


def _best_path(gains: NDArray[Any], climbing_costs: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """A row in each column, by dynamic programming, and what each column adds to the path's worth."""
    heights = climbing_costs.cumsum(0)
    worth = gains.astype(np.float64)
    for x in range(1, SIDE):
        before, height = worth[:, x - 1], heights[:, x]
        from_above = np.maximum.accumulate(before + height) - height
        from_below = np.maximum.accumulate((before - height)[::-1])[::-1] + height
        worth[:, x] += np.maximum(from_above, from_below)
    path = np.full(SIDE, worth[:, -1].argmax())
    for x in range(SIDE - 1, 0, -1):
        path[x - 1] = (worth[:, x - 1] - np.abs(heights[:, x] - heights[path[x], x])).argmax()
    return path, np.diff(worth[path, np.arange(SIDE)], prepend=0)


def _is_body(part: NDArray[np.bool_], change: Plane, brightness: Plane) -> bool:
    """Not if it changes as much as the scene does, or if it may be sky."""
    may_be_sky = part[: SIDE // 2].sum() > part.sum() / 2 and np.median(brightness[part]) > 0.6 * np.median(brightness)
    return not may_be_sky and bool(np.median(change[part]) < np.median(change[~part]))
