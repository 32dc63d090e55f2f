"""A model folder's `manifest.json`: what its graphs mean, and how to rebuild them in PyTorch."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from foveanet_ros.errors import ModelError, describe
from foveanet_ros.resources import resource

FORMAT_VERSION = 1
FILE_NAME = "manifest.json"
SUPERPIXEL = 24  # Working pixels from one superpixel to the next.


def _whole_superpixels(side: int) -> int:
    if side < 4 * SUPERPIXEL or side % SUPERPIXEL:
        raise ValueError(f"must be a multiple of {SUPERPIXEL}, and at least {4 * SUPERPIXEL}")
    return side


Byte = Annotated[int, Field(ge=0, le=255)]
Spread = Annotated[FiniteFloat, Field(gt=0)]
Side = Annotated[int, AfterValidator(_whole_superpixels)]


class Strict(BaseModel):
    """A typed record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class SemanticClass(Strict):
    """A class's id is its position in the manifest."""

    name: str
    category: str
    color: tuple[Byte, Byte, Byte]
    road_user: bool = False  # Has instances, so the detector and iIoU cover it.
    thin: bool = False  # Differs from most of its surroundings, so the refiners shelter it.


class Architecture(Strict):
    backbone: str = "resnet18"  # A timm model.
    output_stride: Literal[16, 32] = 32
    shared_stages: int = Field(default=4, ge=1, le=4)  # Of the backbone's four, shared by the two branches.
    full_size_pen: bool = False  # Its own backbone on the whole frame, not a head on a reduced one.


class Manifest(Strict):
    format_version: int = FORMAT_VERSION
    name: str
    classes: tuple[SemanticClass, ...] = Field(min_length=2, max_length=255)
    mean: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = (0.485, 0.456, 0.406)
    deviation: tuple[Spread, Spread, Spread] = (0.229, 0.224, 0.225)
    working_sizes: tuple[tuple[Side, Side], ...] = Field(  # Width, height.
        default=((960, 720), (1152, 648), (1200, 600), (1512, 456), (720, 960)), min_length=1
    )
    architecture: Architecture = Architecture()
    # Class names, grouped for hierarchical inference. By default, the classes' categories.
    hierarchy: tuple[tuple[str, ...], ...] = ()

    @model_validator(mode="after")
    def _hierarchy_holds_each_class_once(self) -> "Manifest":
        names = sorted(kind.name for kind in self.classes)
        if self.hierarchy and sorted(name for group in self.hierarchy for name in group) != names:
            raise ValueError(f"hierarchy must name each of these once: {', '.join(names)}")
        return self

    @property
    def road_users(self) -> list[int]:
        """The class id of each kind that the detector knows."""
        return [class_id for class_id, kind in enumerate(self.classes) if kind.road_user]

    @property
    def class_groups(self) -> list[list[int]]:
        """`hierarchy`, as class ids."""
        group_of = {name: str(number) for number, group in enumerate(self.hierarchy) for name in group}
        groups: dict[str, list[int]] = {}
        for class_id, kind in enumerate(self.classes):
            groups.setdefault(group_of.get(kind.name, kind.category), []).append(class_id)
        return list(groups.values())

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / FILE_NAME
        try:
            fields = json.loads(path.read_bytes())
            if isinstance(fields, dict) and str(fields.get("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
                raise ModelError(
                    f"{path} has format version {fields['format_version']!r}, and this release reads "
                    f"version {FORMAT_VERSION}. Upgrade foveanet_ros."
                )
            return cls.model_validate(fields)
        except OSError as error:
            raise ModelError(
                f"No model in {folder}: cannot read {FILE_NAME} ({error.strerror}). "
                "Set `model` to a folder that `foveanet export` wrote, or leave it out."
            ) from None
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise ModelError(f"{path} is not a valid manifest: {cause}. Export the model again.") from None

    def save(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def model_folder(chosen: Path | None) -> Path:
    """The user's choice, or the shipped model."""
    return resource("engines") if chosen is None else chosen.expanduser()
