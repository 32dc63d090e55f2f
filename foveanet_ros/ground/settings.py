"""The settings of the ground's geometry, which the API, the command line and the node share."""

from typing import Annotated

from pydantic import Field, model_validator

from foveanet_ros.settings import CheckedSettings

MAX_CELLS = 2000  # Along one side of the costmap.


class GroundSettings(CheckedSettings):
    base_frame: str = Field(
        default="base_link", min_length=1, description="The vehicle's TF frame, whose x and y lie on the ground."
    )
    odom_frame: str = Field(
        default="odom", description="If TF has this fixed frame, the vehicle's motion between stamps is made up for."
    )
    range: float = Field(default=25.0, ge=1.0, le=200.0, description="Metres from the vehicle to the costmap's edge.")
    resolution: float = Field(default=0.2, ge=0.01, le=2.0, description="Metres along one cell of the costmap.")
    costs: dict[str, Annotated[int, Field(ge=0, le=100)]] = Field(
        default={}, description="The cost of a class's cells, by its name. A class under 100 counts as ground."
    )
    min_confidence: float = Field(
        default=0.5, ge=0.0, le=1.0, description="Ground that the model is less sure of is unknown."
    )
    clearance: float = Field(
        default=0.49, ge=0.0, le=5.0, description="Metres of air that may lie between a vehicle's body and the road."
    )
    timeout: float = Field(
        default=0.5, ge=0.01, le=3600.0, description="Seconds after which a camera's cells become unknown."
    )
    max_skew: float = Field(
        default=0.06, ge=0.0, le=10.0, description="Seconds that may lie between a cloud and a frame that labels it."
    )

    @model_validator(mode="after")
    def _grid_is_bounded(self) -> "GroundSettings":
        if self.cells > MAX_CELLS:
            raise ValueError(f"the costmap would be over {MAX_CELLS} cells wide: lower range, or raise resolution")
        return self

    @property
    def cells(self) -> int:
        """Along each side of the costmap, which has the vehicle at its middle."""
        return 2 * max(round(self.range / self.resolution), 1)
