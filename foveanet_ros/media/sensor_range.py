"""Brings 16-bit samples to 8 bits. Neither messages nor files say how many of the 16 the sensor fills."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from foveanet_ros.frame import Pixels

DEPTHS = (8, 10, 12, 14, 16)
HEADROOM = 1.125  # A black level may have been added to samples that already filled their bits.
FLAW_PIXELS = 4  # Hot or dead spots, and rows of embedded data, are no wider. Even, to keep to one Bayer colour.
RECENT_FRAMES = 8


class Span(NamedTuple):
    darkest: int
    brightest: int

    @property
    def bits(self) -> int:
        return next(bits for bits in DEPTHS if self.brightest - self.darkest < HEADROOM * 2**bits)

    @property
    def black(self) -> int:
        """What to subtract so that the samples fit their bits."""
        return 0 if self.brightest < HEADROOM * 2**self.bits else self.darkest


class SensorRange:
    """The values that one camera has been seen to use.

    The range only widens, so a tunnel or a covered lens is as dark as the camera saw it.
    """

    def __init__(self, known: Span | None = None) -> None:
        self._known = known
        self._recent: deque[Span] = deque(maxlen=RECENT_FRAMES)
        self._shape: tuple[int, ...] | None = None

    def to_8_bits(self, samples: NDArray[Any]) -> Pixels:
        """Takes (height, width, channels). A fourth channel is alpha, and has no say."""
        if samples.itemsize == 1:
            return samples
        if self._shape not in (None, samples.shape):  # The driver has changed its mode.
            self._known = None
            self._recent.clear()
        self._shape = samples.shape
        own = measure(samples)
        if own is not None:
            self._recent.append(own)
            self._known = _covering([self._known, agreed(self._recent)])
        return _scale(samples, _covering([self._known, own]) or Span(0, 2**16 - 1))


def measure(samples: NDArray[Any]) -> Span | None:
    """The span of a frame, but for the sensor's flaws. None if it shows no scene, and so tells nothing."""
    height, width = samples.shape[:2]
    gap = FLAW_PIXELS if min(height, width) > 4 * FLAW_PIXELS else 0
    step = max(height, width) // 128 | 1  # Odd, to visit every Bayer colour.
    corners = np.array(
        [
            samples[top : height - gap + top : step, left : width - gap + left : step, :3]
            for top in (0, gap)
            for left in (0, gap)
        ]
    )
    brightest = int(corners.min(axis=0).max())
    span = Span(min(int(corners.max(axis=0).min()), brightest), brightest)
    return span if _shows_a_scene(corners.clip(*span).mean(axis=0, dtype=np.float32), brightest) else None


def _shows_a_scene(picture: NDArray[np.float32], brightest: int) -> bool:
    """Averaged over large blocks, a scene keeps its contrast, and the noise of a covered lens loses it."""
    grey = picture.mean(axis=2)
    blocks = cv2.resize(grey, (16, 16), interpolation=cv2.INTER_AREA)
    return bool(np.ptp(blocks) >= max(brightest, 2**10) / 16 and blocks.std() > grey.std() / 3)


def agreed(spans: Sequence[Span]) -> Span | None:
    """What these frames span. Among three or more, one garbled frame has no say."""
    if len(spans) < 3:
        return _covering(spans)
    return Span(sorted(span.darkest for span in spans)[1], sorted(span.brightest for span in spans)[-2])


def _covering(spans: Iterable[Span | None]) -> Span | None:
    known = [span for span in spans if span is not None]
    return Span(min(span.darkest for span in known), max(span.brightest for span in known)) if known else None


def _scale(samples: NDArray[Any], span: Span) -> Pixels:
    white = min(span.black + 2**span.bits, 2**16) - 1
    if span.black or samples.max() > white:
        samples = samples.clip(span.black, white) - np.uint16(span.black)
    return np.right_shift(samples, span.bits - 8, out=np.empty(samples.shape, np.uint8), casting="unsafe")
