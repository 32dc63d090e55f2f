"""Opens whatever the user points at."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from foveanet_ros.media import images, video
from foveanet_ros.media.bags.parts import bag_files
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.recording import Recording, RecordingError, files_in

Kind = Literal["image", "video", "bag"]


def kind_of(path: Path) -> Kind | None:
    """None for a stray file, and for a folder that is not a bag."""
    if bag_files(path):
        return "bag"
    if path.is_dir():
        return None
    suffix = path.suffix.lower()
    return "image" if suffix in images.SUFFIXES else "video" if suffix in video.SUFFIXES else None


def open_recording(
    path: Path, topics: Collection[str] = (), frame_rate: float = images.DEFAULT_FRAME_RATE
) -> Recording:
    """A bag, a video, an image or a folder of images. `topics` narrows cameras, and `frame_rate` paces images."""
    if not path.exists():
        raise nothing_to_read(path)
    kind = kind_of(path)
    if kind == "bag":
        return Bag(path, topics)
    if kind == "video":
        return video.Video(path, topics)
    if files := [file for file in (files_in(path) if path.is_dir() else [path]) if kind_of(file) == "image"]:
        return images.Images(path, files, frame_rate)
    raise nothing_to_read(path)


def nothing_to_read(path: Path) -> RecordingError:
    if not path.exists():
        return RecordingError(f"{path} does not exist. Check the path.")
    return RecordingError(
        f"{path} is not a bag (.mcap, .db3, .bag or its folder), a video, an image or a folder of images. "
        "Check the path and its suffix."
    )
