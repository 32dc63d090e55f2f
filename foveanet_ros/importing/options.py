"""What a user tells `foveanet import`, beside the file."""

from dataclasses import dataclass

from foveanet_ros.importing.output_format import Values
from foveanet_ros.manifest import SemanticClass


@dataclass(frozen=True)
class ImportOptions:
    """What is None or empty is read from the file, or has a default."""

    classes: tuple[SemanticClass, ...]
    name: str | None = None
    terms: tuple[str, ...] = ()
    size: tuple[int, int] | None = None
    layout: str | None = None
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()
    white: int | None = None
    bgr: bool = False
    output_name: str | None = None
    values: Values | None = None
