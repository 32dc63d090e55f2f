"""The one definition of the settings that the API, the command line and the node share."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from foveanet_ros.errors import FoveaNetError, describe

Mode = Literal["accurate", "fast"]
Precision = Literal["fp16", "fp32", "int8"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mode: Literal["accurate", "fast", "auto"] = Field(
        default="accurate",
        description="accurate runs FoveaNet and fast runs ENet. auto is accurate, "
        "but lets the node drop to fast when it misses its deadline.",
    )
    refine: bool = Field(default=True, description="Also refine each mask with the mode's CRF.")
    backend: Literal["auto", "tensorrt", "cpu"] = Field(
        default="auto", description="auto takes TensorRT where it works, and otherwise warns and takes the CPU."
    )
    precision: Precision = Field(
        default="fp16",
        description="Arithmetic of the networks. On a CPU, fp16 means bf16 where there is bf16. "
        "int8 makes the accurate mode faster, at a small cost in accuracy.",
    )
    model: Path | None = Field(default=None, description="A model folder. By default, the shipped model.")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise FoveaNetError(f"Wrong setting. {describe(error)}") from None

    @property
    def modes(self) -> tuple[Mode, ...]:
        """The paths that may run, the preferred one first."""
        return ("accurate", "fast") if self.mode == "auto" else (self.mode,)
