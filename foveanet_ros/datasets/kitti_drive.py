"""A synced and rectified drive of KITTI's raw data: the left colour camera, and the lidar."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foveanet_ros.camera.calibration import Pose, RectifiedCamera
from foveanet_ros.datasets.classes import DataError
from foveanet_ros.media.images import SUFFIXES, read_image
from foveanet_ros.media.recording import files_in
from foveanet_ros.observation import SECOND, Observation

LIDAR_HEIGHT = 1.73  # As KITTI states it. The car's load and pitch change it.
_PERIOD = SECOND // 10


def is_kitti_drive(folder: Path) -> bool:
    return (folder / "image_02").is_dir() and _lidar_folder(folder).is_dir()


def read_drive(folder: Path, lidar_height: float) -> Iterator[tuple[Observation, NDArray[np.float32]]]:
    """Each frame with its points. The base frame lies under the lidar, and has its axes."""
    lens = _calibration(folder, "calib_cam_to_cam.txt", {"P_rect_02": 12, "R_rect_00": 9})
    mount = _calibration(folder, "calib_velo_to_cam.txt", {"R": 9, "T": 3})
    to_camera = Pose(lens["R_rect_00"].reshape(3, 3), np.zeros(3)) @ Pose(mount["R"].reshape(3, 3), mount["T"])
    lidar = Pose.from_quaternion((0, 0, lidar_height))
    projection = lens["P_rect_02"]
    images = [path for path in files_in(_data(folder / "image_02")) if path.suffix.lower() in SUFFIXES]
    for number, path in enumerate(images):
        cloud = _data(_lidar_folder(folder)) / f"{path.stem}.bin"
        if not cloud.is_file():  # Some drives lack a few.
            continue
        if cloud.stat().st_size % 16:
            raise DataError(f"{cloud} is cut off: it does not hold rows of four float32.")
        frame = read_image(path)
        k = tuple(projection.reshape(3, 4)[:, :3].flat)
        camera = RectifiedCamera(frame.width, frame.height, k, p=tuple(projection))
        observation = Observation(frame, number * _PERIOD, camera=camera, pose=lidar @ to_camera.inverse())
        yield observation, lidar.apply(np.fromfile(cloud, "<f4").reshape(-1, 4)[:, :3])


def _lidar_folder(folder: Path) -> Path:
    return folder / "velodyne" if (folder / "velodyne").is_dir() else folder / "velodyne_points"


def _data(folder: Path) -> Path:
    return folder / "data" if (folder / "data").is_dir() else folder


def _calibration(folder: Path, name: str, lengths: dict[str, int]) -> dict[str, NDArray[np.float64]]:
    """KITTI keeps it in the day's folder, above the drive's."""
    path = folder / name if (folder / name).is_file() else folder.parent / name
    try:
        lines = dict(line.partition(":")[::2] for line in path.read_text(encoding="utf-8-sig").splitlines())
        return {key: np.array(lines[key].split(), float).reshape(length) for key, length in lengths.items()}
    except (OSError, KeyError, ValueError) as error:
        raise DataError(
            f"{folder} needs KITTI's {name}, in it or above it, with {', '.join(lengths)}: {error}"
        ) from None
