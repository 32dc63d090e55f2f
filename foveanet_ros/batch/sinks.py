"""What an image, a video and a bag are each turned into."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from foveanet_ros.batch.job import Job, Request
from foveanet_ros.batch.layout import outputs_of
from foveanet_ros.batch.topic_files import Tables, is_picture, save_message, save_picture
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import Manifest
from foveanet_ros.media import drawing
from foveanet_ros.media.bags.message import make
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.bags.writer import BagWriter
from foveanet_ros.media.recording import ONLY_CAMERA, StampedFrame
from foveanet_ros.media.video_writer import VideoWriter
from foveanet_ros.observation import Observation
from foveanet_ros.result import Output, Result
from foveanet_ros.topics import TOPICS, Segmented, Topic, classes_message, outputs_for

USUAL_TOPICS = ("segmentation", "segmentation_refined", "fovea")
_FOVEA_COLUMNS = ["x", "y", "width", "height", "score"]
_IMAGE_AND_TRANSPORT = re.compile(r"((^|/)image(_\w+)?)?(/(compressed|ffmpeg|foxglove|zstd))?$")


class Sink(ExitStack, ABC):
    """Opens its files with the first frame, so an input without one leaves nothing. Closing completes them.

    `draft` is laid out as the output folder is.
    """

    def __init__(self, job: Job, draft: Path, request: Request, manifest: Manifest) -> None:
        super().__init__()
        self._job, self._draft, self._request, self._manifest = job, draft, request, manifest
        self._paths = [draft / name for name in outputs_of(job.kind, job.name)]
        self._topics = [topic for name, topic in TOPICS.items() if name in request.also]
        self._videos: dict[Path, VideoWriter] = {}
        best_mask = Output.REFINED if Output.REFINED in request.outputs(manifest) else Output.MASK
        self.needs = {best_mask, Output.FOVEA} | outputs_for(self._topics, request.settings.refine)

    @abstractmethod
    def write(self, stamped: StampedFrame, result: Result) -> None: ...

    def _messages(self, stamped: StampedFrame, result: Result) -> Iterator[tuple[Topic, Any]]:
        segmented = Segmented(observation_of(stamped), result, self._manifest, make)
        for topic in self._topics:
            if (message := topic.message(segmented)) is not None:
                yield topic, message

    def _overlay(self, stamped: StampedFrame, result: Result) -> Pixels:
        return drawing.overlay(stamped.frame, result.best_mask, self._manifest.classes, result.fovea)

    def _add_to_video(self, path: Path, stamped: StampedFrame, result: Result) -> None:
        if path not in self._videos:
            self._videos[path] = self.enter_context(VideoWriter(path))
        self._videos[path].write(self._overlay(stamped, result), stamped.time)


class FileSink(Sink):
    """Writes PNG and CSV."""

    def __init__(self, job: Job, draft: Path, request: Request, manifest: Manifest) -> None:
        super().__init__(job, draft, request, manifest)
        self._tables = self.enter_context(Tables())

    def _write_fovea(self, path: Path, stamped: StampedFrame, result: Result) -> None:
        if fovea := result.fovea:
            row = [fovea.x, fovea.y, fovea.width, fovea.height, f"{fovea.score:.4f}"]
            self._tables.write(path, stamped, _FOVEA_COLUMNS, [row])

    def _write_topics(self, folder: Path, picture: str, table: str, stamped: StampedFrame, result: Result) -> None:
        """`picture` and `table` are what follows a topic's name in its file's path."""
        for topic, message in self._messages(stamped, result):
            if is_picture(topic):
                save_message(folder / f"{topic.name}{picture}", message)
            else:
                self._tables.write_message(folder / f"{topic.name}{table}", topic.name, stamped, message)


class ImageSink(FileSink):
    def write(self, stamped: StampedFrame, result: Result) -> None:
        name = self._job.name
        page = f"{name}.page{stamped.index + 1}" if stamped.index else name
        mask, _, overlay = (self._draft / output for output in outputs_of("image", page))
        save_picture(mask, result.best_mask)
        self._write_fovea(self._paths[1], stamped, result)
        self._write_topics(self._draft, f"/{page}.png", f"/{name}.csv", stamped, result)
        if self._request.overlay:
            save_picture(overlay, self._overlay(stamped, result)[..., ::-1])


class VideoSink(FileSink):
    def write(self, stamped: StampedFrame, result: Result) -> None:
        folder = self._paths[0] if stamped.camera == ONLY_CAMERA else self._paths[0] / stamped.camera
        save_picture(folder / f"masks/{stamped.index:06}.png", result.best_mask)
        self._write_fovea(folder / "fovea.csv", stamped, result)
        self._write_topics(folder, f"/{stamped.index:06}.png", ".csv", stamped, result)
        self._add_to_video(folder / "overlay.mp4", stamped, result)


class BagSink(Sink):
    def __init__(self, job: Job, draft: Path, request: Request, manifest: Manifest, source: Bag) -> None:
        super().__init__(job, draft, request, manifest)
        self._topics = [topic for name, topic in TOPICS.items() if name in (*USUAL_TOPICS, *request.also)]
        self.needs = outputs_for(self._topics, request.settings.refine)
        self._names = camera_names(list(source.cameras), request.cameras)
        self._bag: BagWriter | None = None

    def write(self, stamped: StampedFrame, result: Result) -> None:
        (folder,), camera = self._paths, self._names[stamped.camera]
        if self._bag is None:
            self._bag = self.enter_context(BagWriter(folder))
            self._bag.record("/foveanet/classes", stamped.time, classes_message(self._manifest, make), latched=True)
        for topic, message in self._messages(stamped, result):
            self._bag.record(f"/foveanet/{camera}/{topic.name}", stamped.time, message)
        if self._request.overlay:
            self._add_to_video(folder / f"overlay_{camera}.mp4", stamped, result)


def observation_of(stamped: StampedFrame) -> Observation:
    return Observation(stamped.frame, stamped.stamp, stamped.frame_id)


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
