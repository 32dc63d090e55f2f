"""What a recording's cameras are called, and which ego mask each has."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import Recording, RecordingError

ANY_CAMERA = ""
_IMAGE_AND_TRANSPORT = re.compile(r"((^|/)image(_\w+)?)?(/(compressed|ffmpeg|foxglove|zstd))?$")


def camera_names(topics: list[str], chosen: dict[str, str]) -> dict[str, str]:
    """The name under which the node reads each topic by default: `/front/image_raw` is `front`."""
    short = {topic: _token(_IMAGE_AND_TRANSPORT.sub("", topic)) for topic in topics}
    uses = Counter(short.values())
    names = {topic: name for topic in topics if (name := chosen.get("/" + topic.strip("/")))}
    for topic in topics:
        name = short[topic] if uses[short[topic]] == 1 else _token(topic)
        while topic not in names:
            if name not in names.values():
                names[topic] = name
            name += "_2"
    return names


def _token(topic: str) -> str:
    """One part of a ROS name."""
    token = re.sub(r"[^A-Za-z0-9]+", "_", topic).strip("_")
    return token if token[:1].isalpha() else f"camera{token}"


def assign_ego_masks(
    ego_masks: Mapping[str, Pixels], recording: Recording, chosen: dict[str, str]
) -> dict[str, Pixels | None]:
    """Each camera's. `ego_masks` are by topic without its slashes at the ends, by name, or for ANY_CAMERA."""
    return {
        camera: next((ego_masks[key] for key in (camera.strip("/"), name, ANY_CAMERA) if key in ego_masks), None)
        for camera, name in camera_names(list(recording.cameras), chosen).items()
    }


def check_ego_masks_are_used(ego_masks: Mapping[str, Pixels], inputs: Iterable[Path], chosen: dict[str, str]) -> None:
    """A misspelt camera would silently go without its mask."""
    unused = ego_masks.keys() - {ANY_CAMERA}
    known: set[str] = set()
    for path in inputs:
        if not unused:
            return
        with suppress(RecordingError):  # It is reported in its turn.
            names = camera_names(list(open_recording(path, chosen).cameras), chosen)
            known.update(names.values())
            unused -= {*known, *(camera.strip("/") for camera in names)}
    if unused:
        cameras = ", ".join(sorted(known)) or "none"
        raise FoveaNetError(f"--ego-mask: no input has the camera {min(unused)!r}. Their cameras: {cameras}.")
