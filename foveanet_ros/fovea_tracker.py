"""Keeps a camera's fovea still until the scene has really moved on.

A place is a window's left and top, as fractions of the frame. An anchor is a place and a pull: a window gives up the
pull times its distance from there, as a share of the best window's heat.
"""

from collections import deque

import numpy as np

from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.camera.upright import turn_point
from foveanet_ros.frame import Floats

Place = tuple[float, float]

POSITIONS = 65  # Candidate windows along each axis.
CENTRE: Place = (0.25, 0.25)
TIE_PULL = 1e-3  # Only breaks ties, as on a flat heatmap.
STEADY_PULL = 0.15
HOME_PULL = 1.0
HOLD_PULL = 1e4
DEAD_BAND = 0.02  # A smaller move changes too little of the window to be worth making.
LOOK_PERIOD = 0.19  # Seconds from one nomination to the next: five a second at the usual frame rates.
PATIENCE = 0.6  # Seconds for which every nomination must call for a move.
FEWEST_VOTES = 3
LONGEST_GAP = 0.9  # Seconds. After a longer one, the last frame says little about this one.


class FoveaTracker:
    """Frames nominate windows. The fovea moves only when all of the recent ones lie on one side of it."""

    def __init__(self) -> None:
        self._place: Place | None = None
        self._candidates: deque[tuple[float, Place]] = deque()

    def anchors(self, seconds: float = 0.0, aim: Place | None = None, home: Place | None = None) -> dict[str, Floats]:
        """The tensors `anchor` and `prior` for a frame at this time. `home` is where the fovea usually belongs."""
        if home is not None:
            prior = _anchor(home, HOME_PULL)
        elif self._place is not None:
            prior = _anchor(self._place, STEADY_PULL)
        else:
            prior = _anchor(CENTRE, TIE_PULL)
        if self._candidates and seconds - self._candidates[-1][0] > LONGEST_GAP:
            self._candidates.clear()
        if aim is not None:
            self.reset()  # So that the fovea is free at once when the aim ends.
            return {"anchor": _anchor(aim, HOLD_PULL), "prior": prior}
        if self._place is not None and self._candidates:
            return {"anchor": _anchor(self._place, HOLD_PULL), "prior": prior}
        return {"anchor": prior, "prior": prior}

    def nominate(self, seconds: float, candidate: Floats) -> None:
        """Takes the window that a frame chose with `prior`."""
        place = (float(candidate[0, 0]), float(candidate[0, 1]))
        votes = self._candidates
        if self._place is None or not votes:
            self._place = place
        votes.append((seconds, place))
        while len(votes) > FEWEST_VOTES and seconds - votes[1][0] >= PATIENCE:
            votes.popleft()
        lefts, tops = zip(*(place for _, place in votes), strict=True)
        self._place = (_follow(self._place[0], lefts), _follow(self._place[1], tops))

    def reset(self) -> None:
        self._place = None
        self._candidates.clear()


def place_around(x: float, y: float) -> Place:
    """The window that is centred on a point, given in fractions of the frame, or the nearest one inside it."""
    return min(max(x - 0.25, 0), 0.5), min(max(y - 0.25, 0), 0.5)


def vanishing_point(camera: CameraModel, pose: Pose | None, rotation: int = 0) -> Place | None:
    """The window around the road's far end: ahead or behind if the camera sees that, and else on its horizon."""
    if not camera.is_calibrated:
        return None
    directions = np.array([[0.0, 0.0, 1.0]])  # Without a mount, the camera is taken to look along the road.
    if pose is not None:
        level_axis = pose.rotation[:, 2] * (1, 1, 0)
        directions = np.array([(1, 0, 0), (-1, 0, 0), level_axis]) @ pose.rotation
    for x, y in (camera.project(camera.centre + directions) / camera.frame_size).tolist():
        if 0 <= x <= 1 and 0 <= y <= 1:
            return place_around(*turn_point(x, y, (1, 1), rotation))
    return None


def _follow(held: float, votes: tuple[float, ...]) -> float:
    all_on_one_side = min(votes) > held + DEAD_BAND or max(votes) < held - DEAD_BAND
    if not all_on_one_side:
        return held
    spacing = 0.5 / (POSITIONS - 1)  # Halfway between two windows, the fovea would waver.
    return spacing * round(sum(votes) / len(votes) / spacing)


def _anchor(place: Place, pull: float) -> Floats:
    return np.array([[*place, pull]], np.float32)
