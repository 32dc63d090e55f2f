"""Reads the picture that marks a vehicle's own body in one camera's view."""

from pathlib import Path

import numpy as np
from PIL import Image

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels, check_size


def read_ego_mask(path: Path) -> Pixels:
    """Non-zero on the body: where the picture is opaque, and over half as bright as its brightest.

    That reads 0 and 1 as it does 0 and 255, and is deaf to JPEG's noise.
    """
    try:
        with Image.open(path.expanduser()) as picture:
            check_size(*picture.size)
            pixels = np.asarray(picture.convert("RGBA"))
    except (OSError, ValueError, Image.DecompressionBombError, FoveaNetError) as error:
        raise FoveaNetError(f"Cannot read the ego mask {path}: {error}. Give the path of a PNG file.") from None
    brightness = pixels[..., :3].max(axis=2) * (pixels[..., 3] > 127)
    body = brightness > brightness.max() // 2
    if body.all() or not body.any():
        raise FoveaNetError(f"The ego mask {path} is all one shade. Paint the vehicle white and the rest black.")
    return body.view(np.uint8)
