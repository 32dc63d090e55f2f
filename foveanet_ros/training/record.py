"""A run's `run.json`: its recipe, and how each finished stage went."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from foveanet_ros.datasets.classes import DataError
from foveanet_ros.errors import describe
from foveanet_ros.records import Strict
from foveanet_ros.storage.model_files import model_files
from foveanet_ros.training.recipe import Recipe

RECORD = "run.json"


class StageRecord(Strict):
    steps: int
    seconds: float
    losses: list[float]
    before: dict[str, float]
    after: dict[str, float]
    discarded: bool = False  # It ended worse than it began, so its part has the weights from before.


class Record(Strict):
    format_version: Literal[1] = 1
    recipe: Recipe
    finished: dict[str, StageRecord] = Field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "Record | None":
        """None if the folder is no run."""
        if not (folder / RECORD).exists():
            return None
        try:
            return cls.model_validate_json((folder / RECORD).read_bytes())
        except ValidationError as error:
            raise DataError(f"{folder / RECORD} is damaged, or from a newer release. {describe(error)}") from None

    def save(self, folder: Path) -> None:
        model_files(folder).write_text(RECORD, self.model_dump_json(indent=1) + "\n")
