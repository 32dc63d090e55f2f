"""Makes up obstacles, which no training set has: things are pasted on the ground, among flat look-alikes.

The look-alikes have the same outlines and seams, so a head cannot learn to find the pasting itself.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from foveanet_ros.datasets.classes import VOID
from foveanet_ros.datasets.reader import Sample
from foveanet_ros.frame import Floats, Pixels
from foveanet_ros.training.outlines import (
    colour,
    litter,
    log_uniform,
    noise,
    outline,
    scaled,
    shading,
    stroke,
    symbol,
)

SIZES = 6, 150  # Of an obstacle, in pixels.
MIN_CONTRAST = 0.07  # A thing that differs less from the ground behind it cannot be seen, so it is left out.
TYPICAL_AREA = 900  # Smaller obstacles count for more, pixel for pixel, and larger ones for less.
# Each kind's share. A stain is a puddle or a shadow.
LOOK_ALIKES = {"stain": 0.2, "repair": 0.1, "drain": 0.15, "crack": 0.07, "leaves": 0.1, "dash": 0.18, "symbol": 0.2}
PAINTED = "dash", "symbol"

Region = tuple[slice, slice]


class Scene:
    """A crop of `source` that is being pasted on. `ground` lists the ids of the classes that things may stand on."""

    def __init__(
        self, rng: np.random.Generator, crop: Sample, source: Sample, ground: Sequence[int], horizon: float
    ) -> None:
        """`horizon` is the crop's row in which the ground begins."""
        assert crop.labels is not None
        self._rng, self._source, self._horizon, self._ground = rng, source, horizon, ground
        self.image: Floats = np.divide(crop.image, 255, dtype=np.float32)
        self.labels = crop.labels
        self.is_ground = np.isin(crop.labels, ground)
        self.markings: Pixels = np.full_like(crop.labels, VOID) if crop.markings is None else crop.markings.copy()
        self.obstacles = np.zeros(crop.labels.shape, np.float32)  # How much of each pixel they cover.
        self.emphasis = np.zeros_like(self.obstacles)  # The weight of each obstacle's pixels in a loss.
        self._rows = np.flatnonzero(self.is_ground.sum(1) > 8)

    def weather(self) -> None:
        """Gives the whole ground another surface: perhaps gravel, another tint, or the shadows of trees."""
        rng, (height, width) = self._rng, self.labels.shape
        gain = np.ones((height, width, 3), np.float32)
        if rng.random() < 0.35:
            grain = rng.uniform(1, 4)
            gain += rng.uniform(0.04, 0.22) * noise(rng, width, height, (grain * rng.uniform(1, 2), grain))[..., None]
        if rng.random() < 0.4:
            gain *= rng.uniform(0.85, 1.7) * (1 + rng.uniform(-0.1, 0.16) * np.array([1, 0, -1], np.float32))
        if rng.random() < 0.25:
            grain = log_uniform(rng, 4, 30)
            leaves = noise(rng, width, height, (grain * rng.uniform(2.5, 8), grain))
            leaves += 0.4 * noise(rng, width, height, (grain, grain / 3))
            shade = np.clip((leaves - rng.uniform(-0.8, 1)) * rng.uniform(1.5, 6), 0, 1)[..., None]
            gain *= 1 - shade * rng.uniform(0.3, 0.75) * np.array([1.05, 1, 0.9], np.float32)
        inside = cv2.blur(self.is_ground.astype(np.float32), (3, 3))[..., None]
        self.image = np.clip(self.image * (1 + (gain - 1) * inside), 0, 1)

    def add_look_alike(self) -> None:
        """Something that lies flat, and stays ground."""
        if not len(self._rows):
            return
        rng, (x, y) = self._rng, self._spot()
        kind = rng.choice(list(LOOK_ALIKES), p=list(LOOK_ALIKES.values()))
        least = 40 if kind in ("symbol", "leaves") else 10
        width = round(log_uniform(rng, least, np.clip(2.5 * (y - self._horizon), 2 * least, 280)))
        if kind in ("crack", "dash"):
            cover = stroke(rng, width, max(2, round(width * log_uniform(rng, 0.1, 1.2))), is_crack=kind == "crack")
        elif kind == "symbol":
            cover = symbol(rng, width, round(width * log_uniform(rng, 0.15, 0.7)))
        else:
            draw = litter if kind == "leaves" else outline
            cover = draw(rng, width, max(2, round(width * log_uniform(rng, 0.08, 0.4))))
        region, cover = self._place(cover, x, y, blur=log_uniform(rng, 0.4, 2.5 if kind == "stain" else 1.2))
        cover = cover * self.is_ground[region]
        self._blend(region, cover, self._flat_surface(kind, self.image[region]))
        self.markings[region][cover > 0.5] = 1 if kind in PAINTED else VOID

    def add_obstacle(self) -> None:
        if not len(self._rows):
            return
        rng, (x, y) = self._rng, self._spot()
        size = log_uniform(rng, SIZES[0], float(np.clip(0.8 * (y - self._horizon) + 16, 16, SIZES[1])))
        stretch = log_uniform(rng, 0.65, 1.5)
        width, height = max(4, round(size * stretch)), max(4, round(size / stretch))
        solid, softness = outline(rng, width, height), log_uniform(rng, 0.35, 1.1)
        region, cover = self._place(solid, x, y, softness)
        inside = cover > 0.5
        if inside.sum() < 12 or self.obstacles[region].any():
            return
        looks = self._surface(cover, softness)
        if np.abs(looks - self.image[region])[inside].max(1).mean() < MIN_CONTRAST:
            return
        if rng.random() < 0.7:
            self._cast_shadow(solid, x, y)
        self._blend(region, cover, looks)
        self.obstacles[region] = cover
        self.emphasis[region] = np.clip((TYPICAL_AREA / inside.sum()) ** 0.6, 0.3, 6)
        self.markings[region][inside] = 0

    def _spot(self) -> tuple[int, int]:
        """Each row of the ground is as likely as any other, so the far, narrow ones get their share."""
        y = int(self._rng.choice(self._rows))
        return int(self._rng.choice(np.flatnonzero(self.is_ground[y]))), y

    def _place(self, cover: Floats, x: int, y: int, blur: float) -> tuple[Region, Floats]:
        """Stands `cover` on a point. Returns the part of the crop that it takes, and its own part there."""
        margin = int(2 * blur) + 1
        soft = cv2.GaussianBlur(np.pad(cover, margin), (0, 0), blur)
        top, left = y + 1 + margin - soft.shape[0], x - soft.shape[1] // 2
        soft = soft[max(0, -top) : self.labels.shape[0] - top, max(0, -left) : self.labels.shape[1] - left]
        top, left = max(0, top), max(0, left)
        return (slice(top, top + soft.shape[0]), slice(left, left + soft.shape[1])), np.asarray(soft, np.float32)

    def _blend(self, region: Region, cover: Floats, looks: Floats | float) -> None:
        self.image[region] += cover[..., None] * (np.clip(looks, 0, 1) - self.image[region])

    def _flat_surface(self, kind: str, behind: Floats) -> Floats:
        rng, (height, width) = self._rng, behind.shape[:2]
        if kind in PAINTED:
            tint = np.array([1, 0.85, 0.35] if rng.random() < 0.2 else [1, 1, 1], np.float32)
            worn = 1 - rng.uniform(0, 0.25) * np.abs(noise(rng, width, height, (3, 2)))[..., None]
            return behind + (tint * min(1, behind.mean() * rng.uniform(1.3, 3) + 0.08) - behind) * worn
        if kind == "repair":
            return self._patch(width, height, of_ground=True) * rng.uniform(0.7, 1.25)
        if kind == "drain":
            ribs = noise(rng, width, height, (rng.uniform(1.5, 5), rng.uniform(1, 2)))[..., None]
            return behind * rng.uniform(0.45, 1.5) * (1 + rng.uniform(0.05, 0.25) * ribs)
        if kind == "leaves":
            brown = np.array([1.3, rng.uniform(0.8, 1.2), rng.uniform(0.4, 0.8)], np.float32)
            return behind * brown * np.exp(0.4 * noise(rng, width, height, (4, 2)))[..., None]
        tint = rng.uniform(0.95, 1.05, 3).astype(np.float32)
        return behind * tint * log_uniform(rng, 0.35, 1.5 if kind == "stain" else 0.7)

    def _patch(self, width: int, height: int, of_ground: bool) -> Floats:
        """A piece of the source frame around a point of the ground, or else of a class chosen evenly."""
        rng, source = self._rng, self._source
        assert source.labels is not None
        sketch = source.labels[::8, ::8]
        classes = [one for one in np.unique(sketch) if (one in self._ground) == of_ground] or [sketch[0, 0]]
        centre = rng.choice(np.argwhere(sketch == rng.choice(classes)))[::-1] * 8.0
        zoom = 1 if of_ground else log_uniform(rng, 0.6, 3)
        size = max(2, round(width * zoom)), max(2, round(height * zoom))
        return scaled(cv2.getRectSubPix(source.image, size, centre.tolist()) / 255, width, height)

    def _surface(self, cover: Floats, softness: float) -> Floats:
        """A piece of something that stands, that piece in another colour, or one or two plain colours."""
        rng, (height, width) = self._rng, cover.shape
        exposure = float(np.clip(2.4 * self.image.mean(), 0.35, 1))
        kind = rng.choice(["piece", "dyed", "plain"], p=[0.3, 0.35, 0.35])
        if kind == "plain":
            second = noise(rng, width, height, (max(2, width / 2.5), max(2, height / 2.5))) > rng.uniform(0, 2.5)
            looks = np.where(second[..., None], colour(rng), colour(rng)) * exposure
        else:
            looks = self._patch(width, height, of_ground=False)
            if kind == "dyed":
                looks = ((looks + 0.02) / (looks.mean((0, 1)) + 0.02)) ** rng.uniform(0.4, 1) * colour(rng) * exposure
            else:
                looks = looks * rng.uniform(0.8, 1.5) * rng.uniform(0.8, 1.2, 3)
        lit = np.clip(looks * shading(rng, cover)[..., None], 0, 1).astype(np.float32)
        return np.asarray(cv2.GaussianBlur(lit, (0, 0), softness), np.float32)

    def _cast_shadow(self, solid: Floats, x: int, y: int) -> None:
        rng, (height, width) = self._rng, solid.shape
        length, depth = round(width * rng.uniform(0.9, 1.6)), max(2, round(height * rng.uniform(0.12, 0.35)))
        across = x + round(rng.choice([-1, 1]) * (length - width) / 2)
        foot = int(np.clip(across, 0, self.labels.shape[1] - 1)), min(y + depth // 3, len(self.labels) - 1)
        region, cover = self._place(scaled(solid, length, depth), *foot, blur=0.5 + width * rng.uniform(0, 0.06))
        self._blend(region, cover * self.is_ground[region] * rng.uniform(0.25, 0.8), 0.0)
