"""Textures: drawn in metres, then weathered with noise."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from foveanet_ros.frame import Pixels

Color = Sequence[float]


def noise(rng: np.random.Generator, shape: Sequence[int], *grains: float) -> NDArray[np.float32]:
    """Smooth noise of about unit strength, with one octave for each grain size in pixels."""
    height, width = shape[:2]
    total = np.zeros((height, width), np.float32)
    for grain in grains:
        coarse = rng.standard_normal((int(height / grain) + 2, int(width / grain) + 2), np.float32)
        total += np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), np.float32)
    return total / len(grains) ** 0.5


def lit(color: Color, light: float) -> Color:
    return [min(255.0, channel * light) for channel in color]


class Texture:
    """An RGBA picture of something flat. x runs from its left edge and y up from its foot, in metres."""

    def __init__(self, width: float, height: float, density: float, color: Color | None = None) -> None:
        self.width, self.height, self._density = width, height, density
        self.pixels = np.zeros((round(height * density), round(width * density), 4), np.uint8)
        self._reduced: dict[tuple[int, int], Pixels] = {}
        if color is not None:
            self.pixels[:] = (*color, 255)

    def polygon(self, points: ArrayLike, color: Color) -> None:
        cv2.fillPoly(self.pixels, [self._locate(points)], (*color, 255))

    def box(self, x: float, y: float, width: float, height: float, color: Color) -> None:
        self.polygon([(x, y), (x + width, y), (x + width, y + height), (x, y + height)], color)

    def stroke(self, points: ArrayLike, width: float, color: Color) -> None:
        cv2.polylines(self.pixels, [self._locate(points)], False, (*color, 255), max(1, round(width * self._density)))

    def disc(self, x: float, y: float, radius: float, color: Color) -> None:
        cv2.circle(self.pixels, self._locate((x, y)).tolist(), round(radius * self._density), (*color, 255), -1)

    def shade(self, light: ArrayLike) -> None:
        """Multiplies the colours by one value, or by one for each row, column or pixel."""
        self.pixels[..., :3] = (self.pixels[..., :3] * np.asarray(light, np.float32)[..., None]).clip(0, 255)

    def weather(self, rng: np.random.Generator, strength: float, *grains: float) -> None:
        self.shade(1 + strength * noise(rng, self.pixels.shape, *(grain * self._density for grain in grains)))

    def fade(self, *lights: float) -> None:
        """Shades from the top to the foot through these values."""
        rows = np.linspace(0, len(lights) - 1, len(self.pixels))
        self.shade(np.interp(rows, range(len(lights)), lights)[:, None])

    def reduced(self, width: float, height: float) -> Pixels:
        """The pixels, halved along each side until they can be drawn this small without aliasing."""
        rows, columns = self.pixels.shape[:2]
        across, down = (
            int(np.log2(max(1.0, 1.4 * has / max(2, wants)))) for has, wants in [(columns, width), (rows, height)]
        )
        size = max(1, columns >> across), max(1, rows >> down)
        if size not in self._reduced:
            self._reduced[size] = np.asarray(cv2.resize(self.pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
        return self._reduced[size]

    def _locate(self, points: ArrayLike) -> NDArray[np.int32]:
        return np.round((np.asarray(points) * (1, -1) + (0, self.height)) * self._density).astype(np.int32)
