"""Reads the picture that marks a vehicle's own body in one camera's view."""

import io
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from foveanet_ros.errors import FoveaNetError, FrameError
from foveanet_ros.frame import Frame, Pixels, check_size

MOST_MID_TONES = 0.1  # Of the picture. Soft edges and JPEG's noise stay below this.
SHAPE_TOLERANCE = 0.05  # Takes 1920x1088 for 1920x1080, and tells 5:4 from 4:3.
_REMEDY = "Paint the vehicle white and the rest black."


def read_ego_mask(path: Path) -> Pixels:
    """Non-zero on the body: the brighter of two shades, or else what is painted on a transparent layer."""
    try:
        with Image.open(io.BytesIO(path.expanduser().read_bytes())) as picture:
            check_size(*picture.size)
            # Pillow turns a TIFF as it loads it, and some releases would then turn it again.
            upright = picture if picture.format == "TIFF" else ImageOps.exif_transpose(picture)
            pixels = np.asarray(upright.convert("RGBA"))
    except UnidentifiedImageError:
        raise FoveaNetError(
            f"Cannot read the ego mask {path}: it is no picture. Give the path of a PNG file."
        ) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, FoveaNetError) as error:
        raise FoveaNetError(f"Cannot read the ego mask {path}: {error}. Give the path of a PNG file.") from None
    brightness, alpha = pixels[..., :3].max(axis=2), pixels[..., 3]
    opaque = alpha > alpha.max() // 2
    if opaque.all():
        if not _has_two_shades(brightness):
            raise FoveaNetError(f"The ego mask {path} has many shades, as if painted over a photo. {_REMEDY}")
        body = brightness > (int(brightness.min()) + int(brightness.max())) // 2
    elif opaque.any() and _is_black_and_white(brightness[opaque]):
        body = opaque & (brightness > 127)
    else:
        body = opaque
    if body.all() or not body.any():
        raise FoveaNetError(f"The ego mask {path} is all one shade. {_REMEDY}")
    if _hides_the_scene(body):
        raise FoveaNetError(
            f"The ego mask {path} seems inverted: it hides {body.mean():.0%} of the picture, and its middle. {_REMEDY}"
        )
    return body.view(np.uint8)


def check_ego_mask_fits(ego_mask: Pixels | None, frame: Frame) -> None:
    """A mask may be smaller or larger than the frame. One of another shape was drawn for another view."""
    if ego_mask is None:
        return
    height, width = ego_mask.shape
    if not math.isclose(height, width * frame.height / frame.width, rel_tol=SHAPE_TOLERANCE, abs_tol=1):
        raise FrameError(
            f"The ego mask is {width}x{height}, another shape than the {frame.width}x{frame.height} frame. "
            "Draw it on a frame of this camera."
        )


def _has_two_shades(brightness: Pixels) -> bool:
    darkest, brightest = int(brightness.min()), int(brightness.max())
    margin = (brightest - darkest) // 24
    mid_tones = (brightness > darkest + margin) & (brightness < brightest - margin)
    return bool(mid_tones.mean() <= MOST_MID_TONES)


def _is_black_and_white(brightness: Pixels) -> bool:
    dark, bright = np.percentile(brightness, (1, 99))
    return bool(dark < 64 and bright > 127) and _has_two_shades(brightness)


def _hides_the_scene(body: NDArray[np.bool_]) -> bool:
    """Even a long bonnet, a roof and a fisheye's rim together leave the view just above the centre free."""
    height, width = body.shape
    ahead = body[height // 4 : height // 2 + 1, width // 3 : 2 * width // 3 + 1]
    return bool(body.mean() > 1 / 3 and ahead.mean() > 0.75)
