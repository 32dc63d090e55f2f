"""Gives each of a camera's frames its lens and its pose, from CameraInfo and TF or from the user's settings."""

from dataclasses import replace
from typing import Literal

from pydantic import Field, model_validator

from foveanet_ros.camera import upright
from foveanet_ros.camera.calibration import CameraModel, Pose, RectifiedCamera
from foveanet_ros.errors import CalibrationError
from foveanet_ros.frame import Frame
from foveanet_ros.ground.transforms import TransformTree
from foveanet_ros.ground.view import Ground
from foveanet_ros.observation import Observation
from foveanet_ros.settings import CheckedSettings


class MountSettings(CheckedSettings):
    """One camera's. What is given here wins over CameraInfo and TF."""

    rotation: Literal["auto", 0, 90, 180, 270] = Field(
        default="auto", description="Degrees clockwise that stand a frame upright. auto takes them from TF."
    )
    height: float = Field(default=0.0, ge=0.0, le=100.0, description="Metres above the ground. 0 takes TF's mount.")
    pitch: float = Field(default=0.0, ge=-90.0, le=90.0, description="With height: degrees downwards.")
    yaw: float = Field(default=0.0, ge=-360.0, le=360.0, description="With height: degrees to the left.")
    x: float = Field(default=0.0, ge=-100.0, le=100.0, description="With height: metres ahead of the base frame.")
    y: float = Field(default=0.0, ge=-100.0, le=100.0, description="With height: metres left of the base frame.")
    field_of_view: float = Field(
        default=0.0, ge=0.0, le=179.0, description="Degrees across a frame without distortion. 0 takes CameraInfo."
    )
    rectified: Literal["auto", True, False] = Field(
        default="auto", description="Whether the frames are rectified. auto looks for `rect` in their topic's name."
    )

    @model_validator(mode="after")
    def _is_whole(self) -> "MountSettings":
        if not self.height and any((self.pitch, self.yaw, self.x, self.y)):
            raise ValueError("pitch, yaw, x and y stand in for TF, so they need a height too")
        return self


class Mount:
    """For one camera, on one thread."""

    def __init__(self, settings: MountSettings, topic: str, base_frame: str, transforms: TransformTree) -> None:
        self.missing = ""  # What the last frame lacked for the ground's geometry, and the remedy.
        self._settings, self._base_frame, self._transforms = settings, base_frame, transforms
        words = topic.replace("/", "_").split("_")
        self._rectified = (
            bool({"rect", "rectified"} & set(words)) if settings.rectified == "auto" else settings.rectified
        )
        self._rotation: upright.Rotation = 0 if settings.rotation == "auto" else settings.rotation
        self._given_pose = Pose.mount(
            settings.height, settings.pitch, settings.yaw, self._rotation, settings.x, settings.y
        )
        self._info: CameraModel | None = None
        self._camera: CameraModel | None = None

    def observe(self, frame: Frame, stamp: int, frame_id: str, info: CameraModel | None) -> Observation:
        camera = self._lens(frame, info)
        problems = [_lens_problem(camera, frame)]
        observation = Observation(frame, stamp, frame_id, camera, rotation=self._rotation)
        try:
            pose = self._pose(stamp, frame_id)
            if self._settings.rotation == "auto":  # It outlasts a gap in TF.
                self._rotation = upright.rotation_of(pose)
            observation = replace(observation, pose=pose, rotation=self._rotation)
        except CalibrationError as error:
            problems.append(f"{error} Publish the camera's mount, or give its height and pitch.")
        self.missing = " ".join(filter(None, problems))
        return observation

    def verified(self, observation: Observation, ground: Ground) -> Observation:
        """Without its pose, if that cannot be the mount of a camera that sees the ground."""
        if not self.missing and observation.camera and observation.pose:
            try:
                ground.tables(observation.camera, observation.pose)
            except CalibrationError as error:
                self.missing = str(error)
                return replace(observation, pose=None)
        return observation

    def needs_tf(self, frame_id: str) -> bool:
        """Whether /tf, which is busy, may hold a part of the mount."""
        return not self._settings.height and not self._transforms.is_static(self._base_frame, frame_id)

    def _pose(self, stamp: int, frame_id: str) -> Pose:
        return self._given_pose if self._settings.height else self._transforms.lookup(self._base_frame, frame_id, stamp)

    def _lens(self, frame: Frame, info: CameraModel | None) -> CameraModel | None:
        if self._settings.field_of_view:
            info = CameraModel.pinhole(frame.width, frame.height, self._settings.field_of_view)
        if info != self._info:  # An equal one would work out its matrices again.
            self._info = info
            self._camera = RectifiedCamera.of(info) if info and self._rectified else info
        return self._camera


def _lens_problem(camera: CameraModel | None, frame: Frame) -> str:
    if camera is None:
        return "No CameraInfo has come beside the frames. Publish it, or give the camera's field_of_view."
    width, height = camera.frame_size
    if camera.is_calibrated and (width, height) != (frame.width, frame.height):
        return f"The CameraInfo is for {width}x{height}, but the frames are {frame.width}x{frame.height}."
    return camera.fault
