"""What an image, a video and a bag are each turned into."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from foveanet_ros.batch.cameras import camera_names
from foveanet_ros.batch.job import Job, Request
from foveanet_ros.batch.layout import outputs_of
from foveanet_ros.batch.observer import ObservedFrame, Observer, RecordedCloud
from foveanet_ros.batch.topic_files import Tables, is_picture, picture_suffix, save_costmap, save_message, save_picture
from foveanet_ros.frame import Pixels
from foveanet_ros.ground.costmap import Costmap
from foveanet_ros.ground.picture import beside
from foveanet_ros.ground.view import Ground
from foveanet_ros.manifest import Manifest
from foveanet_ros.media import drawing
from foveanet_ros.media.bags.message import make
from foveanet_ros.media.bags.writer import BagWriter
from foveanet_ros.media.recording import ONLY_CAMERA, StampedFrame, Unreadable
from foveanet_ros.media.video_writer import VideoWriter
from foveanet_ros.message_fields import Segmented
from foveanet_ros.observation import SECOND
from foveanet_ros.result import Output, Result
from foveanet_ros.surroundings import Surroundings
from foveanet_ros.topics import COSTMAP, TOPICS, Topic, classes_message, label_info_message, outputs_for

USUAL_TOPICS = ("segmentation", "segmentation_refined", "fovea")
_FOVEA_COLUMNS = ["x", "y", "width", "height", "score"]


class Sink(ExitStack, ABC):
    """Opens its files with the first frame, so an input without one leaves nothing. Closing completes them.

    `draft` is laid out as the output folder is.
    """

    def __init__(self, job: Job, draft: Path, request: Request, manifest: Manifest, ground: Ground) -> None:
        super().__init__()
        self._job, self._draft, self._request, self._manifest = job, draft, request, manifest
        self._paths = [draft / name for name in outputs_of(job.kind, job.name)]
        self._ground = ground
        self._topics = request.topics
        self._videos: dict[Path, VideoWriter] = {}
        best_mask = Output.REFINED if Output.REFINED in request.outputs(manifest) else Output.MASK
        self.needs = {best_mask, Output.FOVEA} | outputs_for(self._topics, request.settings.refine)
        if request.overlay or job.kind == "video":
            self.needs.add(Output.MARKINGS)
        self.needs &= request.outputs(manifest)

    def write(self, observed: ObservedFrame, result: Result) -> None:
        is_viewed = observed.can_see and any(topic.uses_ground for topic in self._topics)
        view = self._ground.view(observed.observation, result) if is_viewed else None
        self._write(observed, Segmented(observed.observation, result, self._manifest, make, view))

    def finish(self) -> list[Unreadable]:
        """Writes what was held back, and tells what could not be written."""
        return []

    @abstractmethod
    def _write(self, observed: ObservedFrame, segmented: Segmented) -> None: ...

    def _own_costmap(self, segmented: Segmented) -> Costmap | None:
        """This camera's alone, if costmaps are asked for."""
        if COSTMAP not in self._topics or not COSTMAP.applies_to(segmented.observation):
            return None
        return segmented.view.costmap if segmented.view else Costmap.unknown(self._ground.settings)

    def _messages(self, segmented: Segmented) -> Iterator[tuple[Topic, Any]]:
        for topic in self._topics:
            if (message := topic.message(segmented)) is not None:
                yield topic, message

    def _overlay(self, segmented: Segmented) -> Pixels:
        frame, result = segmented.observation.frame, segmented.result
        picture = drawing.overlay(frame, result.best_mask, self._manifest.classes, result.fovea, result.markings)
        if COSTMAP not in self._topics:
            return picture
        return beside(picture, self._own_costmap(segmented) or Costmap.unknown(self._ground.settings))

    def _add_to_video(self, path: Path, stamped: StampedFrame, segmented: Segmented) -> None:
        if path not in self._videos:
            self._videos[path] = self.enter_context(VideoWriter(path))
        self._videos[path].write(self._overlay(segmented), stamped.time)


class FileSink(Sink):
    """Writes PNG and CSV."""

    def __init__(self, job: Job, draft: Path, request: Request, manifest: Manifest, ground: Ground) -> None:
        super().__init__(job, draft, request, manifest, ground)
        self._tables = self.enter_context(Tables())

    def _write_fovea(self, path: Path, stamped: StampedFrame, result: Result) -> None:
        if fovea := result.fovea:
            row = [fovea.x, fovea.y, fovea.width, fovea.height, f"{fovea.score:.4f}"]
            self._tables.write(path, stamped, _FOVEA_COLUMNS, [row])

    def _write_topics(
        self, folder: Path, picture: str, table: str, stamped: StampedFrame, segmented: Segmented
    ) -> None:
        """`picture`, but for its suffix, and `table` are what follows a topic's name in its file's path."""
        if costmap := self._own_costmap(segmented):
            save_costmap(folder / f"{COSTMAP.name}{picture}.png", costmap)
        for topic, message in self._messages(segmented):
            if is_picture(topic):
                save_message(folder / f"{topic.name}{picture}{picture_suffix(message)}", message)
            else:
                self._tables.write_message(folder / f"{topic.name}{table}", topic.name, stamped, message)


class ImageSink(FileSink):
    def _write(self, observed: ObservedFrame, segmented: Segmented) -> None:
        stamped, result = observed.stamped, segmented.result
        name = self._job.name
        page = f"{name}.page{stamped.index + 1}" if stamped.index else name
        mask, _, overlay = (self._draft / output for output in outputs_of("image", page))
        save_picture(mask, result.best_mask)
        self._write_fovea(self._paths[1], stamped, result)
        self._write_topics(self._draft, f"/{page}", f"/{name}.csv", stamped, segmented)
        if self._request.overlay:
            save_picture(overlay, self._overlay(segmented)[..., ::-1])


class VideoSink(FileSink):
    def _write(self, observed: ObservedFrame, segmented: Segmented) -> None:
        stamped, result = observed.stamped, segmented.result
        folder = self._paths[0] if stamped.camera == ONLY_CAMERA else self._paths[0] / stamped.camera
        save_picture(folder / f"masks/{stamped.index:06}.png", result.best_mask)
        self._write_fovea(folder / "fovea.csv", stamped, result)
        self._write_topics(folder, f"/{stamped.index:06}", ".csv", stamped, segmented)
        self._add_to_video(folder / "overlay.mp4", stamped, segmented)


class BagSink(Sink):
    def __init__(
        self, job: Job, draft: Path, request: Request, manifest: Manifest, ground: Ground, source: Observer
    ) -> None:
        super().__init__(job, draft, request, manifest, ground)
        self._topics = list(dict.fromkeys([*(TOPICS[name] for name in USUAL_TOPICS), *request.topics]))
        drawn = [TOPICS["overlay"]] if request.overlay else []
        self.needs = outputs_for([*self._topics, *drawn], request.settings.refine) & request.outputs(manifest)
        self._source = source
        self._names = camera_names(list(source.recording.cameras), request.cameras)
        self._bag: BagWriter | None = None
        self._surroundings = Surroundings(ground.settings, source.transforms, make, self._record_shared)
        self._now = 0

    def finish(self) -> list[Unreadable]:
        surroundings = self._surroundings
        if self._bag:
            self._add_clouds(self._source.last_clouds)
            surroundings.flush()
        if surroundings.clouds_unlabelled and not surroundings.clouds_labelled:
            return [Unreadable("points", f"No cloud was labelled. {surroundings.cloud_problem}", frames=0)]
        return []

    def _write(self, observed: ObservedFrame, segmented: Segmented) -> None:
        stamped = observed.stamped
        (folder,), camera = self._paths, self._names[stamped.camera]
        if self._bag is None:
            self._bag = self.enter_context(BagWriter(folder))
            self._now = stamped.time
            self._bag.record("/foveanet/classes", stamped.time, classes_message(self._manifest, make), latched=True)
            if "label_info" in self._request.also:
                label_info = label_info_message(self._manifest, make)
                self._bag.record("/foveanet/label_info", stamped.time, label_info, latched=True)

        self._add_clouds(observed.clouds)
        self._advance(stamped.time)
        for topic, message in self._messages(segmented):
            self._bag.record(f"/foveanet/{camera}/{topic.name}", stamped.time, message)
        served = [topic for topic in self._topics if topic.applies_to(segmented.observation)]
        self._surroundings.add_frame(camera, stamped.stamp, segmented.view, served, self._now)
        self._surroundings.tick(self._now)
        if self._request.overlay:
            self._add_to_video(folder / f"overlay_{camera}.mp4", stamped, segmented)

    def _add_clouds(self, clouds: list[RecordedCloud]) -> None:
        for cloud in clouds:
            self._advance(cloud.time)
            self._surroundings.add_cloud(cloud.message, self._now)

    def _advance(self, time: int) -> None:
        """Across a gap in the recording, stops once where the node would have noticed it."""
        noticed = self._now + round(self._ground.settings.timeout * SECOND) + 1
        for moment in sorted({min(noticed, time), time}):
            self._now = max(self._now, moment)
            self._surroundings.tick(self._now)

    def _record_shared(self, topic: Topic, message: Any) -> None:
        if self._bag:
            self._bag.record(f"/foveanet/{topic.name}", self._now, message)
