"""A recipe: the classes, the data sets and the stages of one training run."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, model_validator

from foveanet_ros.datasets.classes import CLASS_LISTS, DataError
from foveanet_ros.datasets.listing import CVAT_DEFAULT
from foveanet_ros.datasets.reader import DataSet
from foveanet_ros.datasets.splits import train_and_val
from foveanet_ros.errors import describe
from foveanet_ros.manifest import OBSTACLE, Architecture, Head, Manifest, SemanticClass
from foveanet_ros.records import Strict
from foveanet_ros.resources import resource

Part = Literal["teacher", "enet", "fcn", "pen", "detector", "refiners", "fcn_head", "enet_head", "context_head"]
Fraction = Annotated[float, Field(ge=0, le=1)]
CropSide = Annotated[int, Field(ge=64, le=4096, multiple_of=8)]
_HEADS_OF = {"fcn_head": {"obstacles", "markings"}, "enet_head": {"obstacles", "markings"}, "context_head": {"context"}}


class Source(Strict):
    """A data set. The last three fields are for plain folders; see `DataSet`."""

    path: Path
    train: str | None = "train"
    val: str | None = "val"
    rename: dict[str, str | None] = Field(default_factory=dict)
    masks: str = "masks"
    mask_classes: tuple[str, ...] = ()
    box_classes: tuple[str, ...] = ()

    def open(self, root: Path, split: str, classes: tuple[SemanticClass, ...]) -> DataSet:
        return DataSet(root / self.path.expanduser(), split, classes, **self._options())

    def open_splits(self, root: Path, classes: tuple[SemanticClass, ...]) -> dict[str, DataSet]:
        """By role. With the usual names, frames are held out if a split is missing."""
        if self.train in ("train", CVAT_DEFAULT) and self.val == "val":
            train, val = train_and_val(root / self.path.expanduser(), classes, **self._options())
            return {"train": train, "val": val}
        splits = {"train": self.train, "val": self.val}
        return {role: self.open(root, split, classes) for role, split in splits.items() if split}

    def _options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"path", "train", "val"})


class StageSettings(Strict):
    """How one stage trains. It ends at whichever of `steps`, `epochs` and `seconds` comes first."""

    model_config = ConfigDict(allow_inf_nan=False)

    part: Part
    data: dict[str, PositiveFloat] = Field(min_length=1)  # Each data set's share of the batches.
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    batch: PositiveInt = 8  # On each GPU.

    crop: tuple[CropSide, CropSide] = (512, 512)  # Width and height, in working pixels.
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.4)  # Around the scale at which the node sees a frame.
    rare: Fraction = 0.5  # Crops that are centred near a rare class.
    mix: Fraction = 0.0  # Crops that get pieces of another pasted in.
    vary: Fraction = 1.0  # Crops whose exposure, colour, sharpness and noise change.
    fovea: Annotated[float, Field(gt=0, lt=1)] = 0.5  # The fovea branch's share of a batch.
    jaccard: NonNegativeFloat = 1.0  # Weight of the Jaccard loss beside cross-entropy.
    prior: NonNegativeFloat = 1.0  # Equation 1's δ.
    baseline: bool = False  # For the refiners: tune the plain CRFs instead, on the val splits.
    examples: PositiveInt = 1000  # For a head: the scenes whose features are cached. `crop` is cut from those.

    optimiser: Literal["adamw", "muon", "sgd"] = "adamw"
    rate: PositiveFloat = 1e-3
    backbone_rate: PositiveFloat | None = None  # By default, `rate`.
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["linear", "thirds"] = "linear"
    keep: Fraction = 0.0  # The starting weights' share in the result.
    compile: bool = False  # On a GPU: a minute or two at the start, for faster steps.

    @model_validator(mode="after")
    def _is_complete(self) -> "StageSettings":
        if not (self.steps or self.epochs or self.seconds):
            raise ValueError("give the stage `steps`, `epochs` or `seconds`")
        if self.part == "fcn" and self.batch < 2:
            raise ValueError("the two branches need a `batch` of at least 2")
        if self.baseline and self.part != "refiners":
            raise ValueError("only the refiners have a `baseline`")
        return self


class Teaching(Strict):
    """The large network behind `foveanet label`. Both parts are timm models."""

    transformer: str = "vit_base_patch14_dinov2.lvd142m"
    detail: str = "resnet18.a1_in1k"


class Recipe(Strict):
    format_version: Literal[1] = 1
    name: str
    terms: tuple[str, ...] = ()  # Of its data. The model also inherits those of `start_from`.
    classes: tuple[SemanticClass, ...] = Field(min_length=2, max_length=255)
    architecture: Architecture = Architecture()
    working_sizes: tuple[tuple[int, int], ...] = Field(
        default=Manifest.model_fields["working_sizes"].default, min_length=1
    )
    hierarchy: tuple[tuple[str, ...], ...] = ()
    heads: tuple[Head, ...] = ()  # `obstacles` adds a class after `classes`.
    teacher: Teaching = Teaching()
    # `shipped`, a model folder or a run; `pretrained` for timm's backbones; or `random`.
    start_from: str = "pretrained"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    mixed_precision: bool = True
    cache_gigabytes: NonNegativeFloat = 2.0  # Frames kept on the training device. The rest are read when drawn.
    data: dict[str, Source] = Field(min_length=1)
    stages: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], StageSettings] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, fields: Any) -> Any:
        """`classes` may name a well-known list, and a stage that is named after its part need not repeat it."""
        if not isinstance(fields, dict):
            raise ValueError("expected keys such as `name`, `classes`, `data` and `stages`")
        fields = dict(fields)
        if isinstance(name := fields.get("classes"), str):
            if name not in CLASS_LISTS:
                raise ValueError(f"`classes` must be {', '.join(CLASS_LISTS)} or a list, not {name!r}")
            fields["classes"] = CLASS_LISTS[name]
        if isinstance(stages := fields.get("stages"), dict):
            fields["stages"] = {
                name: {"part": name, **plan} if name in get_args(Part) and isinstance(plan, dict) else plan
                for name, plan in stages.items()
            }
        return fields

    @model_validator(mode="after")
    def _is_consistent(self) -> "Recipe":
        if len({entry.name for entry in self.classes}) < len(self.classes):
            raise ValueError("two classes have the same name")
        if "obstacles" in self.heads and any(entry.name == OBSTACLE.name for entry in self.classes):
            raise ValueError(f"the obstacles head adds the class {OBSTACLE.name!r}, so leave it out of `classes`")
        for name, plan in self.stages.items():
            if unknown := plan.data.keys() - self.data.keys():
                raise ValueError(f"stage {name} uses {', '.join(sorted(unknown))}, which `data` does not list")
            if not any(self.data[source].train for source in plan.data):
                raise ValueError(f"none of stage {name}'s data sets has a `train` split")
            if plan.part in _HEADS_OF and not _HEADS_OF[plan.part].intersection(self.heads):
                raise ValueError(f"stage {name} needs {' or '.join(sorted(_HEADS_OF[plan.part]))} in `heads`")
        return self

    @classmethod
    def load(cls, path: Path) -> "Recipe":
        try:
            recipe = cls.model_validate(yaml.load(path.read_bytes(), _Loader))
            recipe.manifest()
            return recipe
        except (yaml.YAMLError, ValidationError) as error:
            cause = describe(error) if isinstance(error, ValidationError) else " ".join(str(error).split())
            raise DataError(f"{path} is not a valid recipe. {cause}") from None

    def manifest(self) -> Manifest:
        shared = {"name", "terms", "classes", "architecture", "working_sizes", "hierarchy", "heads"}
        fields = self.model_dump(include=shared)
        if "obstacles" in self.heads:
            fields["classes"] = (*self.classes, OBSTACLE)
        return Manifest(**fields)


class _Loader(yaml.SafeLoader):
    """PyYAML would keep only the last of two stages with one name."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value]
        for n, (key, _) in enumerate(node.value):
            if key.value in keys[:n]:
                raise yaml.YAMLError(f"{key.value} appears twice (line {key.start_mark.line + 1}). Rename one.")
        return node


def find_recipe(name: str) -> Path:
    """A file, or the name of a recipe that ships with the package."""
    shipped = {path.stem: path for path in sorted(resource("recipes").glob("*.yaml"))}
    if (path := Path(name).expanduser()).is_file():
        return path
    if name not in shipped:
        raise DataError(f"There is no recipe {name}. Give a YAML file, or one of: {', '.join(shipped)}.")
    return shipped[name]
