"""`--ego-mask`, for the commands that segment recordings."""

import argparse
from pathlib import Path

from foveanet_ros.batch.cameras import ANY_CAMERA
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels
from foveanet_ros.media.ego_mask import read_ego_mask


def add_ego_masks(parser: argparse._ActionsContainer) -> None:
    text = "White on the vehicle's own body, to ignore it. Repeat it with each camera's name or topic."
    parser.add_argument("--ego-mask", action="append", default=[], metavar="[CAMERA=]PNG", help=text)


def read_ego_masks(arguments: argparse.Namespace) -> dict[str, Pixels]:
    """As `assign_ego_masks` takes them."""
    ego_masks = {}
    for text in arguments.ego_mask:
        names_camera = "=" in text and not Path(text).is_file()
        camera, path = text.split("=", 1) if names_camera else (ANY_CAMERA, text)
        if (camera := camera.strip("/")) in ego_masks:
            raise FoveaNetError(f"--ego-mask is given twice for {camera or 'all cameras'}. Write CAMERA=PNG for each.")
        ego_masks[camera] = read_ego_mask(Path(path))
    return ego_masks
