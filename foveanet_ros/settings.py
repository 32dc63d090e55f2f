"""The one definition of the settings that the API, the command line and the node share."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from foveanet_ros.errors import FoveaNetError, ModelError, describe
from foveanet_ros.manifest import Manifest, model_folder

Precision = Literal["fp16", "fp32", "int8"]


class CheckedSettings(BaseModel):
    """A wrong value or name gives one message for the user."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise FoveaNetError(f"Wrong setting. {describe(error)}") from None


class Settings(CheckedSettings):
    mode: str = Field(
        default="accurate",
        description="One of the model's modes, such as accurate or fast. auto takes the most accurate, "
        "and lets the node drop to a faster one when it misses its deadline.",
    )
    refine: bool = Field(default=True, description="Also refine each mask with the mode's CRF.")
    backend: Literal["auto", "tensorrt", "cpu"] = Field(
        default="auto", description="auto takes TensorRT where it works, and otherwise warns and takes the CPU."
    )
    precision: Literal["auto", "fp16", "fp32", "int8"] = Field(
        default="auto",
        description="Arithmetic of the networks. auto is int8 for a calibrated model on a CPU with VNNI, "
        "and otherwise fp16. On a CPU, fp16 means bf16 where there is bf16.",
    )
    model: Path | None = Field(default=None, description="A model folder. By default, the shipped model.")

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if "mode" not in values:
            return
        with suppress(ModelError):  # Loading the model reports that, and the node may be told of another first.
            manifest = Manifest.load(model_folder(self.model))
            if manifest.modes:
                manifest.modes_for(self.mode)
