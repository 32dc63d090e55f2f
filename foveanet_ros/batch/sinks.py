"""What an image, a video and a bag are each turned into."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TextIO

import cv2

from foveanet_ros.batch.job import Request
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import Manifest
from foveanet_ros.media import drawing
from foveanet_ros.media.bags.message import make
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.bags.writer import BagWriter
from foveanet_ros.media.recording import SECOND, StampedFrame
from foveanet_ros.media.video_writer import VideoWriter
from foveanet_ros.observation import Observation
from foveanet_ros.result import Output, Result
from foveanet_ros.topics import TOPICS, Segmented, classes_message, outputs_for

USUAL_TOPICS = ("segmentation", "segmentation_refined", "fovea")
_FOVEA_COLUMNS = "frame,seconds,x,y,width,height,score\n"


class Sink(ExitStack, ABC):
    """Opens its files with the first frame, so an input without one leaves nothing. Closing completes them."""

    def __init__(self, paths: list[Path], request: Request, manifest: Manifest) -> None:
        super().__init__()
        self._paths, self._request, self._manifest = paths, request, manifest
        self.needs = {Output.REFINED if request.settings.refine else Output.MASK, Output.FOVEA}

    @abstractmethod
    def write(self, stamped: StampedFrame, result: Result) -> None: ...

    def _overlay(self, stamped: StampedFrame, result: Result) -> Pixels:
        return drawing.overlay(stamped.frame, result.best_mask, self._manifest.classes, result.fovea)


class ImageSink(Sink):
    def write(self, stamped: StampedFrame, result: Result) -> None:
        mask, fovea, overlay = self._paths
        _save(mask, result.best_mask)
        _with_folder(fovea).write_text(_FOVEA_COLUMNS + _fovea_row(stamped, result))
        if self._request.overlay:
            _save(overlay, self._overlay(stamped, result)[..., ::-1])


class VideoSink(Sink):
    def write(self, stamped: StampedFrame, result: Result) -> None:
        _save(self._paths[0] / "masks" / f"{stamped.index:06}.png", result.best_mask)
        self._foveas.write(_fovea_row(stamped, result))
        self._video.write(self._overlay(stamped, result), stamped.time)

    @cached_property
    def _foveas(self) -> TextIO:
        file = self.enter_context((self._paths[0] / "fovea.csv").open("w"))
        file.write(_FOVEA_COLUMNS)
        return file

    @cached_property
    def _video(self) -> VideoWriter:
        return self.enter_context(VideoWriter(self._paths[0] / "overlay.mp4"))


class BagSink(Sink):
    def __init__(self, paths: list[Path], request: Request, manifest: Manifest, source: Bag) -> None:
        super().__init__(paths, request, manifest)
        self._topics = [topic for name, topic in TOPICS.items() if name in (*USUAL_TOPICS, *request.also)]
        self.needs = outputs_for(self._topics, request.settings.refine)
        self._names = camera_names(list(source.cameras), request.cameras)
        self._bag: BagWriter | None = None
        self._videos: dict[str, VideoWriter] = {}

    def write(self, stamped: StampedFrame, result: Result) -> None:
        (folder,), camera = self._paths, self._names[stamped.camera]
        if self._bag is None:
            self._bag = self.enter_context(BagWriter(folder))
            self._bag.record("/foveanet/classes", stamped.time, classes_message(self._manifest, make), latched=True)
        segmented = Segmented(observation_of(stamped), result, self._manifest, make)
        for topic in self._topics:
            if (message := topic.message(segmented)) is not None:
                self._bag.record(f"/foveanet/{camera}/{topic.name}", stamped.time, message)
        if self._request.overlay:
            if camera not in self._videos:
                self._videos[camera] = self.enter_context(VideoWriter(folder / f"overlay_{camera}.mp4"))
            self._videos[camera].write(self._overlay(stamped, result), stamped.time)


def observation_of(stamped: StampedFrame) -> Observation:
    return Observation(stamped.frame, stamped.stamp, stamped.frame_id)


def camera_names(topics: list[str], chosen: dict[str, str]) -> dict[str, str]:
    """The name under which the node reads each topic by default: `/front/image_raw` is `front`."""
    short = {topic: _token(re.sub(r"(^|/)image(_\w+)?(/compressed)?$|/compressed$", "", topic)) for topic in topics}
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


def _fovea_row(stamped: StampedFrame, result: Result) -> str:
    fovea = result.fovea
    assert fovea
    window = f"{fovea.x},{fovea.y},{fovea.width},{fovea.height}"
    return f"{stamped.index},{stamped.time / SECOND:.6f},{window},{fovea.score:.4f}\n"


def _save(path: Path, pixels: Pixels) -> None:
    _with_folder(path).write_bytes(cv2.imencode(path.suffix, pixels)[1].data)  # `imwrite` hides why it fails.


def _with_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
