"""The tree of frames that /tf and /tf_static describe. It serves the node and bags alike, and needs no tf2."""

import bisect
import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from foveanet_ros.camera.calibration import Pose
from foveanet_ros.errors import CalibrationError
from foveanet_ros.observation import SECOND, stamp_of

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
HISTORY = 10 * SECOND
# How far from its nearest stamp a transform still holds. TF and frames race each other, and some TF is slow.
HOLD_MOVING = SECOND // 10
HOLD_STILL = SECOND
MAX_SAMPLES = 10_000  # Of one link.


@dataclass(frozen=True)
class _Sample:
    translation: tuple[float, float, float]
    quaternion: tuple[float, float, float, float]

    @cached_property  # Most samples are never looked at.
    def pose(self) -> Pose:
        if not (np.isfinite([*self.translation, *self.quaternion]).all() and any(self.quaternion)):
            raise ValueError("is not a valid transform")
        return Pose.from_quaternion(self.translation, self.quaternion)


@dataclass
class _Link:
    parent: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    samples: list[_Sample] = field(default_factory=list)

    def add(self, stamp: int, sample: _Sample) -> None:
        if self.static or (self.stamps and stamp < self.stamps[-1] - HISTORY):  # Time has jumped back.
            self.stamps, self.samples = [], []
        place = bisect.bisect_right(self.stamps, stamp)
        self.stamps.insert(place, stamp)
        self.samples.insert(place, sample)
        # By this stamp, not the latest, so that a short bag's loop keeps what it is about to need.
        old = max(bisect.bisect_left(self.stamps, stamp - HISTORY), len(self.stamps) - MAX_SAMPLES)
        del self.stamps[:old], self.samples[:old]

    def at(self, stamp: int) -> Pose:
        if self.static:
            return self.samples[0].pose
        after = bisect.bisect_right(self.stamps, stamp)
        if 0 < after < len(self.stamps):
            (start, end), (first, second) = self.stamps[after - 1 : after + 1], self.samples[after - 1 : after + 1]
            if first == second:
                return first.pose
            if end - start <= HOLD_STILL:
                return _between(first.pose, second.pose, (stamp - start) / (end - start))
        candidates = range(max(after - 1, 0), min(after + 1, len(self.stamps)))
        nearest = min(candidates, key=lambda index: abs(self.stamps[index] - stamp))
        neighbours = self.samples[max(nearest - 1, 0) : nearest + 2]
        still = len(neighbours) > 1 and len(set(neighbours)) == 1
        if abs(self.stamps[nearest] - stamp) > (HOLD_STILL if still else HOLD_MOVING):
            side = "older" if self.stamps[nearest] < stamp else "newer"
            raise ValueError(f"is {side} than the sensor's stamp. Check its publisher, and that both use one clock")
        return self.samples[nearest].pose


class TransformTree:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # By the child's name.
        self._lock = threading.Lock()

    def add(self, message: Any, static: bool) -> None:
        """Takes a `tf2_msgs/TFMessage` of rclpy or of a bag."""
        with self._lock:
            for stamped in message.transforms:
                parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
                link = self._links.get(child)
                if link is None or (link.parent, link.static) != (parent, static):
                    link = self._links[child] = _Link(parent, static)
                move, turn = stamped.transform.translation, stamped.transform.rotation
                sample = _Sample((move.x, move.y, move.z), (turn.x, turn.y, turn.z, turn.w))
                link.add(stamp_of(stamped.header), sample)

    def lookup(self, target: str, source: str, stamp: int) -> Pose:
        """From the source frame's coordinates to the target's. Raises CalibrationError with what is missing."""
        with self._lock:
            up, down = self._path(target, source)
            return self._compose(down, stamp).inverse() @ self._compose(up, stamp)

    def is_static(self, target: str, source: str) -> bool:
        """Whether /tf_static alone links the two."""
        with self._lock:
            try:
                up, down = self._path(target, source)
            except CalibrationError:
                return False
            return all(self._links[child].static for child in up + down)

    def motion(self, base: str, fixed: str, start: int, end: int) -> Pose | None:
        """From the base frame at one stamp to the base frame at another. None if it is unknown or nothing."""
        if start == end or not fixed:
            return None
        try:
            return self.lookup(base, fixed, end) @ self.lookup(fixed, base, start)
        except CalibrationError:
            return None

    def _path(self, target: str, source: str) -> tuple[list[str], list[str]]:
        """The links from the source, and those from the target, up to their nearest common ancestor."""
        up, down = self._ancestry(source.lstrip("/")), self._ancestry(target.lstrip("/"))
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            raise CalibrationError(f"TF has no transform from {target} to {source or 'an empty frame_id'}.")
        return up[: up.index(common)], down[: down.index(common)]

    def _ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while (link := self._links.get(frames[-1])) and link.parent not in frames:
            frames.append(link.parent)
        return frames

    def _compose(self, children: list[str], stamp: int) -> Pose:
        pose = Pose(np.eye(3), np.zeros(3))
        for child in children:
            link = self._links[child]
            try:
                pose = link.at(stamp) @ pose
            except ValueError as error:
                raise CalibrationError(f"The transform from {link.parent} to {child} {error}.") from None
        return pose


def _between(first: Pose, second: Pose, share: float) -> Pose:
    turn = Rotation.from_matrix(first.rotation.T @ second.rotation).as_rotvec()
    rotation = first.rotation @ Rotation.from_rotvec(share * turn).as_matrix()
    return Pose(rotation, first.translation + share * (second.translation - first.translation))
