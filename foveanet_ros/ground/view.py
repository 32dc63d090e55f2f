"""What one segmented frame says of the ground."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from foveanet_ros.camera import upright
from foveanet_ros.camera.calibration import CameraModel, Pose
from foveanet_ros.errors import CalibrationError, FoveaNetError, ModelError
from foveanet_ros.frame import Pixels
from foveanet_ros.ground import detections
from foveanet_ros.ground.classes import LETHAL, roles
from foveanet_ros.ground.costmap import Costmap, CostmapTables
from foveanet_ros.ground.detections import Detection
from foveanet_ros.ground.free_space import FreeSpace, free_space
from foveanet_ros.ground.points import label_points
from foveanet_ros.ground.polar import PolarGrid
from foveanet_ros.ground.scan import Scan, ScanTables
from foveanet_ros.ground.settings import GroundSettings
from foveanet_ros.manifest import SemanticClass
from foveanet_ros.observation import Observation
from foveanet_ros.result import Result

NO_GROUND = "none of its classes is ground. Give one the category `flat`, or a cost under 100."


class _Tables:
    """All that depends only on the lens and the mount."""

    def __init__(self, camera: CameraModel, pose: Pose, settings: GroundSettings) -> None:
        self.grid = PolarGrid(camera, pose, settings)
        self._settings = settings

    @cached_property
    def costmap(self) -> CostmapTables:
        return CostmapTables(self.grid, self._settings)

    @cached_property
    def scan(self) -> ScanTables:
        return ScanTables(self.grid, self._settings)


class Ground:
    """Serves any number of cameras and threads, and keeps the tables of their latest mounts."""

    def __init__(self, classes: Sequence[SemanticClass], settings: GroundSettings | None = None) -> None:
        self.classes = classes
        self.settings = settings or GroundSettings()
        self.roles = roles(classes, self.settings.costs)
        self.has_ground = bool((self.roles < LETHAL).any())
        self._tables = lru_cache(maxsize=16)(self._make_tables)

    def view(self, observation: Observation, result: Result) -> "GroundView":
        """The result needs `Output.MASK`. `Output.CONFIDENCE` and `Output.BOXES` are used if they are there."""
        return GroundView(self, observation, result)

    def tables(self, camera: CameraModel, pose: Pose) -> _Tables:
        # Rounded, so that noise in a transform does not call for new tables.
        return self._tables(camera, tuple(pose.rotation.round(4).flat), tuple(pose.translation.round(3)))

    def _make_tables(self, camera: CameraModel, rotation: tuple[float, ...], place: tuple[float, ...]) -> _Tables:
        return _Tables(camera, Pose(np.reshape(rotation, (3, 3)), np.array(place)), self.settings)


class GroundView:
    """Computes each part when it is first read. All but `detections` raise CalibrationError without lens and mount."""

    def __init__(self, ground: Ground, observation: Observation, result: Result) -> None:
        if result.mask is None:
            raise FoveaNetError("The ground is found in the mask: include Output.MASK.")
        if result.mask.shape != (observation.frame.height, observation.frame.width):
            raise FoveaNetError("The result is not this observation's: their sizes differ.")
        self.settings = ground.settings
        self.stamp = observation.stamp or 0
        self._ground = ground
        self._camera, self._pose, self._rotation = observation.camera, observation.pose, observation.turn
        self._mask, self._confidence, self._boxes = result.mask, result.confidence, result.boxes

    @cached_property
    def costmap(self) -> Costmap:
        return self._tables.costmap.costmap(self._free_space)

    @cached_property
    def scan(self) -> Scan:
        return self._tables.scan.scan(self._free_space)

    @cached_property
    def detections(self) -> list[Detection]:
        rotation, size = self._rotation, (self._mask.shape[1], self._mask.shape[0])
        mask = upright.turn_image(self._mask, rotation)
        confidence = None if self._confidence is None else upright.turn_image(self._confidence, rotation)
        boxes = None if self._boxes is None else [upright.turn_window(box, size, rotation) for box in self._boxes]
        size = upright.turned_size(size, rotation)

        found = []
        for box in detections.find_objects(mask, confidence, boxes, self._ground.classes):
            own_box = upright.turn_window(box, size, -rotation)
            located = self._camera and self._camera.is_calibrated and self._pose
            if located and detections.stands_in_sight(box, mask, self._ground.roles):
                x, y = upright.turn_point(box.x + box.width / 2, box.y + box.height, size, -rotation)
                found.append(detections.placed(own_box, (x - 0.5, y - 0.5), *self._calibration()))
            else:
                found.append(Detection(own_box))
        return found

    def label(self, points: ArrayLike, pose: Pose | None = None) -> tuple[Pixels, Pixels]:
        """The class and confidence of each row of x, y and z. `IGNORED` and 0 for a point that is not in sight.

        `pose` is from the points' frame to the base frame, if they differ.
        """
        camera, mount = self._calibration()
        to_optical = mount.inverse() @ pose if pose else mount.inverse()
        with np.errstate(invalid="ignore", over="ignore"):  # Lidars mark a lost return with NaN or infinity.
            return label_points(to_optical.apply(points), camera, self._mask, self._confidence, self._ground.roles)

    @cached_property
    def _tables(self) -> _Tables:
        return self._ground.tables(*self._calibration())

    @cached_property
    def _free_space(self) -> FreeSpace:
        if not self._ground.has_ground:
            raise ModelError(f"The model cannot serve costmap or scan: {NO_GROUND}")
        return free_space(self._tables.grid, self._mask, self._confidence, self._ground.roles, self.settings)

    def _calibration(self) -> tuple[CameraModel, Pose]:
        if self._camera is None:
            raise CalibrationError("The observation has no `camera` for frames of its size.")
        if self._pose is None:
            raise CalibrationError("The observation has no `pose`, which says where the camera is mounted.")
        return self._camera, self._pose
