"""Finds the vehicle's own body in a drive, and writes each camera's ego mask with a picture to check it by."""

import argparse
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from foveanet_ros.batch.cameras import camera_names
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Pixels
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.own_body import TooLittleMotionError, find_body, has_moved, shrink
from foveanet_ros.media.sampling import spread_frames
from foveanet_ros.storage.own_files import OwnFiles

FRAMES = 150  # Of each camera.
_TINT = np.array((255, 0, 255), np.uint8)


@dataclass
class CameraFrames:
    example: Pixels  # The brightest, which shows the body best.
    shrunk: list[Pixels] = field(default_factory=list)

    def add(self, image: Pixels) -> None:
        small = shrink(image)
        if image.shape != self.example.shape or (self.shrunk and not has_moved(small, self.shrunk[-1])):
            return
        self.shrunk.append(small)
        if image[::8, ::8].mean() > self.example[::8, ::8].mean():
            self.example = image


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "A bag, a video or a folder of images, in which the vehicle drives."
    parser.add_argument("recording", type=Path, metavar="RECORDING", help=text)
    text = "A folder for CAMERA.png and CAMERA-check.jpg, or the name of one camera's PNG. (default: %(default)s)"
    parser.add_argument("-o", "--output", type=Path, default=Path("ego-masks"), metavar="PATH", help=text)
    parser.add_argument("--topic", action="append", default=[], help="Of a bag; repeatable. (default: every camera)")


def run(arguments: argparse.Namespace) -> int:
    recording = open_recording(arguments.recording, arguments.topic)
    names = camera_names(list(recording.cameras), {})
    if arguments.output.suffix.lower() != ".png":
        paths = {camera: arguments.output / f"{name}.png" for camera, name in names.items()}
    elif len(names) == 1:
        paths = dict.fromkeys(names, arguments.output)
    else:
        raise FoveaNetError(f"{recording.path} has {len(names)} cameras. Choose a --topic, or a folder for --output.")
    files = OwnFiles(next(iter(paths.values())).parent, "ego-mask")
    files.check(name for path in paths.values() for name in (path.name, _check_picture(path).name))

    seen: dict[str, CameraFrames] = {}
    for stamped in spread_frames(recording, FRAMES):
        image = stamped.frame.rgb()
        seen.setdefault(stamped.camera, CameraFrames(image)).add(image)
    problems = []
    for camera, path in paths.items():
        if camera not in seen:
            problems.append(f"{camera}: no frame could be read.")
            continue
        try:
            _report(camera, seen[camera], path, files)
        except TooLittleMotionError as error:
            problems.append(f"{camera}: {error}. Give a recording in which the vehicle drives.")
    if problems:
        raise FoveaNetError("\n".join(problems))
    return 0


def _report(camera: str, frames: CameraFrames, path: Path, files: OwnFiles) -> None:
    height, width = frames.example.shape[:2]
    mask, check = find_body(frames.shrunk, width, height), _check_picture(path)
    with files.writing() as draft:
        Image.fromarray(_marked(frames.example, mask)).save(draft / check.name, quality=90)
        if mask.any():
            Image.fromarray(mask).save(draft / path.name)
    if mask.any():
        option = shlex.quote(f"{camera}={path}")
        print(f"{camera}: the body covers {(mask > 0).mean():.1%}. Check {check}, then use --ego-mask {option}")
    else:
        files.remove([path.name])  # One from an earlier run would pass for this one's.
        print(f"{camera}: no body is in view, so it needs no ego mask. Check {check}")


def _check_picture(mask: Path) -> Path:
    return mask.with_name(f"{mask.stem}-check.jpg")


def _marked(image: Pixels, mask: Pixels) -> Pixels:
    picture = np.where(mask[..., None] > 0, image // 3 * 2 + _TINT // 3, image)
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(picture, outlines, -1, _TINT.tolist(), max(1, image.shape[1] // 640))
    return picture
