"""Writes the drive to disk."""

from pathlib import Path

import cv2
import numpy as np

from foveanet_ros.sample.drive import render

_CITYSCAPES_IDS = np.array([23, 11, 17, 7, 8, 21, 20, 13, 26, 24, 25, 5], np.uint8)  # In the order of `Label`.


def write_drive(folder: Path, frames: int = 60, width: int = 960, height: int = 720, seed: int = 0) -> list[Path]:
    """Writes the first frames as numbered JPEG files, to be played at `FRAME_RATE`."""
    paths = [folder / f"{index:06}.jpg" for index in range(frames)]
    for index, path in enumerate(paths):
        _write(path, render(index, width, height, seed).image[..., ::-1])
    return paths


def write_cityscapes(root: Path, train: int = 8, val: int = 4, width: int = 256, height: int = 128) -> None:
    """Writes a data set in Cityscapes' layout and with its ids. Each split is a street of its own."""
    for seed, (split, frames) in enumerate({"train": train, "val": val}.items()):
        for index in range(frames):
            shot, name = render(17 * index, width, height, seed), f"{split}/sample/sample_{seed:06}_{index:06}"
            ids = _CITYSCAPES_IDS[shot.labels]
            instance_ids = np.where(shot.instances > 0, ids.astype(np.uint16) * 1000 + shot.instances, ids)
            _write(root / f"leftImg8bit/{name}_leftImg8bit.png", shot.image[..., ::-1])
            _write(root / f"gtFine/{name}_gtFine_labelIds.png", ids)
            _write(root / f"gtFine/{name}_gtFine_instanceIds.png", instance_ids)


def _write(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
