"""Random outlines and textures for the things that are pasted on the ground. Values run from 0 to 1."""

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Floats

SIDE = 96  # Outlines are drawn this large, and then scaled.


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def scaled(values: NDArray[np.generic], width: int, height: int) -> Floats:
    shrinks = width * height < values.shape[0] * values.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(values.astype(np.float32), (width, height), interpolation=method), np.float32)


def noise(rng: np.random.Generator, width: int, height: int, grain: tuple[float, float]) -> Floats:
    """Smooth noise around zero, whose blobs are about `grain` pixels wide and high."""
    coarse = rng.standard_normal((int(height / grain[1]) + 2, int(width / grain[0]) + 2), np.float32)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), np.float32)


def outline(rng: np.random.Generator, width: int, height: int) -> Floats:
    """How much of each pixel a box, a ball, a lump or a body with limbs covers."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    kind = rng.choice(["box", "ball", "lump", "body"], p=[0.2, 0.15, 0.3, 0.35])
    if kind == "box":
        corners = np.array([[12, 12], [84, 12], [84, 84], [12, 84]]) + rng.normal(0, rng.uniform(0, 8), (4, 2))
        cv2.fillConvexPoly(canvas, corners.astype(np.int32), (255,))
    elif kind == "ball":
        cv2.ellipse(canvas, (48, 48), (46, int(rng.integers(28, 47))), rng.uniform(0, 180), 0, 360, (255,), -1)
    elif kind == "lump":
        cv2.fillConvexPoly(canvas, cv2.convexHull(rng.integers(0, SIDE, (rng.integers(5, 14), 2), np.int32)), (255,))
    else:
        for _ in range(rng.integers(2, 5)):
            centre, axes = rng.integers(28, 62, 2).tolist(), rng.integers(10, 28, 2).tolist()
            cv2.ellipse(canvas, centre, axes, rng.uniform(0, 180), 0, 360, (255,), -1)
        for _ in range(rng.integers(0, 5)):
            joint, tip = rng.integers(32, 60, 2).tolist(), rng.integers((8, 50), (88, 92)).tolist()
            cv2.line(canvas, joint, tip, (255,), int(rng.integers(5, 14)))
    left, top, across, down = cv2.boundingRect(canvas)
    return scaled(canvas[top : top + down, left : left + across] / 255, width, height)


def stroke(rng: np.random.Generator, width: int, height: int, is_crack: bool) -> Floats:
    """A jagged crack, or a dash of paint, from one corner to the opposite one."""
    right, bottom = 2 * width, 2 * height
    canvas = np.zeros((bottom, right), np.uint8)
    if is_crack:
        path = np.linspace((0, 0), (right, bottom), 8) + rng.normal(0, width / 10, (8, 2))
        cv2.polylines(canvas, [path.astype(np.int32)], False, (255,), int(rng.integers(2, 6)))
    else:
        across = right * (rng.uniform(0.08, 0.45) if height > width / 4 else rng.uniform(0.3, 0.9))
        corners = [[0, 0], [across * rng.uniform(0.6, 1), 0], [right, bottom], [right - across, bottom]]
        cv2.fillConvexPoly(canvas, np.array(corners, np.int32), (255,))
    return scaled(canvas[:, :: rng.choice([-1, 1])] / 255, width, height)


def symbol(rng: np.random.Generator, width: int, height: int) -> Floats:
    """Lettering, or a tangle of rings and bars like a painted bicycle, seen at a slant."""
    canvas = np.zeros((SIDE, 2 * SIDE), np.uint8)
    thickness = int(rng.integers(4, 13))
    if rng.random() < 0.4:
        letters = "".join(rng.choice(list("ABEGKLNOPRSTUWY02358"), 3))
        cv2.putText(canvas, letters, (12, 80), cv2.FONT_HERSHEY_SIMPLEX, 2.8, (255,), thickness)
    else:
        points = rng.integers((30, 20), (162, 76), (8, 2), np.int32)
        cv2.polylines(canvas, [points[: rng.integers(3, 8)]], False, (255,), thickness)
        for centre in points[-rng.integers(1, 5) :].tolist():
            cv2.circle(canvas, centre, int(rng.integers(8, 36)), (255,), thickness)
    shear = rng.uniform(-0.6, 0.6)
    slanted = cv2.warpAffine(canvas, np.array([[1, shear, -shear * SIDE / 2], [0, 1, 0]]), canvas.shape[::-1])
    return scaled(slanted / 255, width, height)


def litter(rng: np.random.Generator, width: int, height: int) -> Floats:
    """Scattered specks, like fallen leaves."""
    specks = noise(rng, width, height, (rng.uniform(3, 7), rng.uniform(1.5, 3))) - rng.uniform(0.7, 1.8)
    return np.clip(3 * specks, 0, 1) * outline(rng, width, height)


def shading(rng: np.random.Generator, cover: Floats) -> Floats:
    """The light on a solid with this outline, around 1: rounded or in flat faces, and darker near the ground."""
    height, width = cover.shape
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    if rng.random() < 0.4:
        side, top = x > rng.uniform(-0.6, 0.6), y < rng.uniform(-0.9, -0.2)
        light = np.where(top, rng.uniform(-0.1, 0.4), side * rng.uniform(-0.6, 0.3))
    else:
        light = rng.uniform(-0.35, 0.35) * x - rng.uniform(0, 0.3) * (x**2 + y**2)
    folds = noise(rng, width, height, (max(2, width / rng.uniform(2, 7)), max(2, height / rng.uniform(2, 7))))
    return np.exp(light - rng.uniform(0, 0.4) * y + rng.uniform(0, 0.25) * folds).astype(np.float32)


def colour(rng: np.random.Generator) -> Floats:
    """Black and white are common among lost things, and the hardest to tell from shadows and paint."""
    kind = rng.choice(["dark", "light", "any"], p=[0.25, 0.2, 0.55])
    saturation, value = {
        "dark": (rng.uniform(0, 0.4), rng.uniform(0.02, 0.16)),
        "light": (rng.uniform(0, 0.2), rng.uniform(0.75, 1)),
        "any": (rng.uniform(0.2, 0.95), rng.uniform(0.2, 1)),
    }[kind]
    hsv = np.array([[[rng.uniform(0, 360), saturation, value]]], np.float32)
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0], np.float32)
