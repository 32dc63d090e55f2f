"""A model folder's `manifest.json`: its classes, its modes, and where its weights came from."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, NonNegativeInt, ValidationError, model_validator

from foveanet_ros.errors import FoveaNetError, ModelError, describe
from foveanet_ros.layout import CELL
from foveanet_ros.migration import from_format_1
from foveanet_ros.pipeline import Pipeline
from foveanet_ros.records import Strict
from foveanet_ros.resources import resource
from foveanet_ros.storage.downloads import Download

FORMAT_VERSION = 2
_READABLE_VERSIONS = ("1", "2")
FILE_NAME = "manifest.json"
AUTO = "auto"  # In place of a mode: the best of them that keeps the deadline.
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
SUPERPIXEL = 24  # Working pixels from one superpixel to the next.
GROUND = "flat"  # The category of the classes that can be driven or walked on.

# The optional parts of a FoveaNet: the obstacle class, the output `markings`, and the robust mode.
Head = Literal["obstacles", "markings", "context"]
Byte = Annotated[int, Field(ge=0, le=255)]
Spread = Annotated[FiniteFloat, Field(gt=0)]


class SemanticClass(Strict):
    """A class's id is its position in the manifest."""

    name: str
    category: str
    color: tuple[Byte, Byte, Byte]
    road_user: bool = False  # Has instances, so the detector and iIoU cover it.
    thin: bool = False  # Differs from most of its surroundings, so the refiners spare it.


OBSTACLE = SemanticClass(name="obstacle", category="obstacle", color=(0, 255, 200), thin=True)


class Architecture(Strict):
    backbone: str = "resnet18"  # A timm model.
    output_stride: Literal[16, 32] = 32
    shared_stages: int = Field(default=4, ge=1, le=4)  # Of the backbone's four, shared by the two branches.
    full_size_pen: bool = False  # Its own backbone on the whole frame, not a head on a reduced one.


class Manifest(Strict):
    format_version: int = FORMAT_VERSION
    name: str
    origin: tuple[str, ...] = ()  # How the weights came to be, the oldest step first.
    terms: tuple[str, ...] = ()  # All of them bind. A derived model has its parent's too.
    classes: tuple[SemanticClass, ...] = Field(min_length=2, max_length=255)
    mean: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = IMAGENET_MEAN
    deviation: tuple[Spread, Spread, Spread] = IMAGENET_DEVIATION
    working_sizes: tuple[tuple[int, int], ...] = Field(  # Width, height.
        default=((960, 720), (1152, 648), (1200, 600), (1512, 456), (720, 960)), min_length=1
    )
    architecture: Architecture | None = Architecture()  # To rebuild it in PyTorch. An imported network has none.
    heads: tuple[Head, ...] = ()  # With `obstacles`, the last of `classes` before the added ones is theirs.
    adaptations: tuple[NonNegativeInt, ...] = ()  # How many classes each `foveanet adapt` added, at the end.
    untrained: tuple[str, ...] = ()  # The parts that have not yet learned these classes.
    # Class names, grouped for hierarchical inference. By default, the classes' categories.
    hierarchy: tuple[tuple[str, ...], ...] = ()
    calibrated: bool = False  # Its ranges for INT8 come from real frames. Training outdates them.
    # These two describe the graphs, so a training run has neither.
    modes: dict[str, Pipeline] = Field(default_factory=dict)  # The most accurate first.
    checksums: dict[str, str] = Field(default_factory=dict)  # Each file's SHA-256.

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        is_format_1 = isinstance(fields, dict) and str(fields.get("format_version")) == "1"
        return from_format_1(fields) if is_format_1 else fields

    @model_validator(mode="after")
    def _working_sizes_hold_whole_cells(self) -> "Manifest":
        cell = SUPERPIXEL if self.architecture else CELL  # FoveaNet's refiners work on whole superpixels.
        for size in self.working_sizes:
            if any(side < 4 * cell or side % cell for side in size):
                rule = f"a multiple of {cell}, and at least {4 * cell}"
                raise ValueError(f"working_sizes: each side of {list(size)} must be {rule}")
        return self

    @model_validator(mode="after")
    def _hierarchy_holds_each_class_once(self) -> "Manifest":
        names = sorted(kind.name for kind in self.scored_classes)
        if self.hierarchy and sorted(name for group in self.hierarchy for name in group) != names:
            raise ValueError(f"hierarchy must name each of these once: {', '.join(names)}")
        return self

    @model_validator(mode="after")
    def _heads_have_their_classes(self) -> "Manifest":
        if self.heads and not self.ground:
            raise ValueError(f"heads need a class of the category {GROUND!r}, such as the road")
        if len(self.classes) - sum(self.adaptations) < 2:
            raise ValueError("adaptations add more classes than there are")
        if "obstacles" in self.heads and self.classes[len(self.network_classes)].name != OBSTACLE.name:
            raise ValueError(f"with the obstacles head, the last class must be {OBSTACLE.name!r}")
        return self

    @property
    def network_classes(self) -> tuple[SemanticClass, ...]:
        """Those that the networks score by themselves."""
        before_adapting = self.classes[: len(self.classes) - sum(self.adaptations)]
        return before_adapting[:-1] if "obstacles" in self.heads else before_adapting

    @property
    def added_classes(self) -> tuple[SemanticClass, ...]:
        return self.classes[len(self.classes) - sum(self.adaptations) :]

    @property
    def scored_classes(self) -> tuple[SemanticClass, ...]:
        """Those that a mode's scores and the refiners have. Obstacles are laid over them afterwards."""
        return self.network_classes + self.added_classes

    @property
    def has_cues(self) -> bool:
        """Whether the networks carry road heads, which give obstacles and markings alike."""
        return "obstacles" in self.heads or "markings" in self.heads

    @property
    def ground(self) -> list[int]:
        return [class_id for class_id, kind in enumerate(self.classes) if kind.category == GROUND]

    @property
    def road_users(self) -> list[int]:
        """The class id of each kind that the detector knows."""
        return [class_id for class_id, kind in enumerate(self.classes) if kind.road_user]

    @property
    def class_groups(self) -> list[list[int]]:
        """`hierarchy`, as class ids."""
        group_of = {name: str(number) for number, group in enumerate(self.hierarchy) for name in group}
        groups: dict[str, list[int]] = {}
        for class_id, kind in enumerate(self.scored_classes):
            groups.setdefault(group_of.get(kind.name, kind.category), []).append(class_id)
        return list(groups.values())

    @property
    def terms_text(self) -> str:
        return " ".join(self.terms) or "None are recorded."

    def derived_from(self, parent: "Manifest", how: str) -> "Manifest":
        """With the parent's origin and terms before its own."""
        terms = tuple(dict.fromkeys(parent.terms + self.terms))
        return self.model_copy(update={"origin": (*parent.origin, how), "terms": terms})

    def modes_for(self, choice: str) -> tuple[str, ...]:
        """The modes that the setting `mode` lets run, the preferred one first. `auto` starts no download."""
        if choice == AUTO:
            ready = [mode for mode, pipeline in self.modes.items() if all(map(Download.is_present, pipeline.downloads))]
            return tuple(ready or self.modes)
        if choice not in self.modes:
            choices = ", ".join(map(repr, self.modes))
            raise FoveaNetError(f"Wrong setting. mode: {self.name} takes {choices} or {AUTO!r} (got {choice!r})")
        return (choice,)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / FILE_NAME
        try:
            fields = json.loads(path.read_bytes())
            if isinstance(fields, dict) and str(fields.setdefault("format_version", 1)) not in _READABLE_VERSIONS:
                raise ModelError(
                    f"{path} has format version {fields['format_version']!r}, and this release reads "
                    f"versions up to {FORMAT_VERSION}. Upgrade foveanet_ros."
                )
            return cls.model_validate(fields)
        except OSError as error:
            raise ModelError(
                f"No model in {folder}: cannot read {FILE_NAME} ({error.strerror}). "
                "Set `model` to a folder that `foveanet export` or `foveanet import` wrote, or leave it out."
            ) from None
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise ModelError(f"{path} is not a valid manifest: {cause}. Export the model again.") from None

    def save(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def model_folder(chosen: Path | None) -> Path:
    """The user's choice, or the shipped model."""
    return resource("engines") if chosen is None else chosen.expanduser()
