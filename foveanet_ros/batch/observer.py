"""Gives a recording's frames their calibration and their pose, as the node would, and finds the clouds beside them."""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from foveanet_ros.batch.cameras import assign_ego_masks
from foveanet_ros.batch.job import Request
from foveanet_ros.camera.calibration import CameraModel
from foveanet_ros.errors import FrameError
from foveanet_ros.ground.cloud import POINT_CLOUD
from foveanet_ros.ground.mount import Mount
from foveanet_ros.ground.transforms import TF_MESSAGE, TransformTree
from foveanet_ros.ground.view import Ground
from foveanet_ros.media.bags.message import Message
from foveanet_ros.media.bags.reader import Bag
from foveanet_ros.media.codecs.messages import VIDEO_TYPES
from foveanet_ros.media.picture_check import PATIENCE, PictureCheck
from foveanet_ros.media.recording import Recording, StampedFrame, Unreadable
from foveanet_ros.observation import SECOND, Observation
from foveanet_ros.topics import CAMERA_INFO, POINTS, camera_info_topic

log = logging.getLogger(__name__)

LOOK_AHEAD = SECOND  # A transform or a calibration may be recorded after the frame that needs it.
FIRST_PART = 5 * SECOND  # Enough to learn a fixed lens and rotation, without reading the whole bag twice.


class RecordedCloud(NamedTuple):
    time: int
    message: Any


@dataclass(frozen=True)
class ObservedFrame:
    stamped: StampedFrame
    observation: Observation
    can_see: bool  # Neither blinded nor frozen.
    clouds: list[RecordedCloud]  # Recorded since the frame before.


class Observer:
    def __init__(self, recording: Recording, request: Request, ground: Ground) -> None:
        self.recording = recording
        self.transforms = TransformTree()
        self.last_clouds: list[RecordedCloud] = []  # After the last frame. Complete once `frames` has ended.
        self._ground = ground
        self._topics = [topic for topic in request.topics if topic.uses_ground or topic.needs_camera]
        self._is_bag = isinstance(recording, Bag)
        self._types = recording.topics if isinstance(recording, Bag) else {}
        self._mounts = {
            camera: Mount(request.mount, camera, ground.settings.base_frame, self.transforms)
            for camera in recording.cameras
        }
        self.ego_masks = assign_ego_masks(request.ego_masks, recording, request.cameras)
        self._checks = {camera: PictureCheck(self.ego_masks[camera]) for camera in recording.cameras}
        self._lidar, self.lidar_problem = find_lidar(self._types, request.lidar) if POINTS in self._topics else ("", "")
        self._infos: dict[str, CameraModel] = {}
        self._coming: deque[Message] = deque()  # Calibrations and clouds that were read ahead.
        self._read_until = -1

    def frames(self) -> Iterator[ObservedFrame | Unreadable]:
        """What an asked topic lacks is told once for each camera and cause."""
        if self.lidar_problem:
            yield Unreadable("points", self.lidar_problem, frames=0)
        companions, told = self._companions(), set()
        for stamped in self.recording.frames():
            if isinstance(stamped, Unreadable):
                yield stamped
                continue
            while self._read_until <= stamped.time + LOOK_AHEAD and (message := next(companions, None)):
                self._read_ahead(message)
            observed = self._observe(stamped)
            lacking = ", ".join(topic.name for topic in self._topics if not topic.applies_to(observed.observation))
            problem = stamped.camera, self._mounts[stamped.camera].missing
            if lacking and problem not in told:
                told.add(problem)
                yield Unreadable(
                    f"{stamped.camera}, from frame {stamped.index}", f"No {lacking}. {problem[1]}", frames=0
                )
            yield observed
        self.last_clouds = self._catch_up(self._read_until)

    def _companions(self) -> Iterator[Message]:
        infos = set(map(camera_info_topic, self.recording.cameras))
        topics = [
            topic
            for topic, type_name in self._types.items()
            if topic == self._lidar
            or (type_name == CAMERA_INFO and "/" + topic.strip("/") in infos)
            or (type_name == TF_MESSAGE and topic.rpartition("/")[2] in ("tf", "tf_static"))
        ]
        if not (topics and isinstance(self.recording, Bag)):
            return
        start = None
        for message in self.recording.messages(topics):
            if isinstance(message, Message):  # Reading the frames tells of any damage.
                start = message.time if start is None else start
                if not self._topics and message.time > start + FIRST_PART:
                    return
                yield message

    def _read_ahead(self, message: Message) -> None:
        self._read_until = max(self._read_until, message.time)
        if message.type == TF_MESSAGE:
            if transforms := _content(message):
                self.transforms.add(transforms, static=message.topic.endswith("tf_static"))
        elif message.type == CAMERA_INFO and "/" + message.topic.strip("/") not in self._infos:
            self._take_calibration(message)
        else:
            self._coming.append(message)

    def _catch_up(self, time: int) -> list[RecordedCloud]:
        clouds = []
        while self._coming and self._coming[0].time <= time:
            message = self._coming.popleft()
            if message.type == CAMERA_INFO:
                self._take_calibration(message)
            elif cloud := _content(message):
                clouds.append(RecordedCloud(message.time, cloud))
        return clouds

    def _take_calibration(self, message: Message) -> None:
        if info := _content(message):
            self._infos["/" + message.topic.strip("/")] = CameraModel.from_message(info)

    def _observe(self, stamped: StampedFrame) -> ObservedFrame:
        clouds = self._catch_up(stamped.time)
        mount, check = self._mounts[stamped.camera], self._checks[stamped.camera]
        info = self._infos.get(camera_info_topic(stamped.camera))
        observation = mount.observe(stamped.frame, stamped.stamp, stamped.frame_id, info)
        if any(topic.uses_ground for topic in self._topics):
            observation = mount.verified(observation, self._ground)
            is_video = not self._is_bag or self._types.get(stamped.camera) in VIDEO_TYPES
            check.see(stamped.frame, stamped.time / SECOND, is_video)
        return ObservedFrame(stamped, observation, check.can_see(PATIENCE), clouds)


def find_lidar(types: dict[str, str], chosen: str = "") -> tuple[str, str]:
    """Its topic, or else the problem."""
    clouds = [topic for topic, name in types.items() if name == POINT_CLOUD and not topic.startswith("/foveanet/")]
    found = [topic for topic in clouds if not chosen or topic.strip("/") == chosen.strip("/")]
    if len(found) == 1:
        return found[0], ""
    if not clouds:
        return "", "The recording has no PointCloud2 topic."
    return "", f"Choose the lidar with --lidar: {', '.join(sorted(clouds))}."


def _content(message: Message) -> Any:
    try:
        return message.deserialize()
    except FrameError as error:
        log.warning("Passing over a message of %s: %s", message.topic, error)
        return None
