"""What a runtime is given to run, and what it gives back."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from foveanet_ros.layout import CELL, Layout
from foveanet_ros.pipeline import Step
from foveanet_ros.runtime.graph import Graph, Stage, TensorSpec
from foveanet_ros.settings import Precision

Arrays = dict[str, NDArray[Any]]
Names = tuple[str, ...]
Requests = tuple[frozenset[str], ...]

PER_FRAME_INPUTS = ("frame", "anchor", "prior", "depth")


class Plan:
    """Steps, with the size of every tensor worked out for one camera."""

    def __init__(self, steps: Sequence[Step], graphs: Mapping[str, Graph], layout: Layout) -> None:
        camera, cells = (layout.camera_height, layout.camera_width), (1, 1, layout.height // CELL, layout.width // CELL)
        self.steps = steps
        self.tensors = {
            "frame": TensorSpec((1, *camera, 3), "uint8"),
            "ego": TensorSpec((1, 1, *camera), "uint8"),
            "anchor": TensorSpec((1, 3), "float32"),
            "prior": TensorSpec((1, 3), "float32"),
            "visible": TensorSpec(cells, "float32"),
            "depth": TensorSpec(cells, "float32"),
        }
        self.stages: dict[Step, Stage] = {}
        for step in steps:
            stage = self.stages[step] = graphs[step.graph].bind([self.tensors[name] for name in step.inputs], layout)
            self.tensors |= {name: spec for name, (_, spec) in zip(step.outputs, stage.outputs, strict=True)}


class Program(Protocol):
    """One camera's buffers for one plan. One thread uses it at a time."""

    inputs: Arrays  # Write `PER_FRAME_INPUTS` here before each run.

    def load(self, requests: Requests, known: Names = ()) -> None:
        """Does everything slow that `run` needs for these arguments, once."""

    def run(self, requests: Requests, known: Names = ()) -> Iterator[Arrays]:
        """Yields each request's tensors as soon as they are ready. They last until the next run.

        The `known` tensors stay as an earlier run left them.
        """

    def profile(self, tensors: frozenset[str]) -> dict[Step, float]:
        """Seconds for each step on its own, on the last run's data."""

    def close(self) -> None: ...


class Runtime(Protocol):
    name: str
    precision: Precision

    def build(self, wanted: Mapping[Plan, Collection[str]]) -> None:
        """Returns once each plan has the engines for these of its tensors."""

    def program(self, plan: Plan, constants: Arrays) -> Program: ...

    def close(self) -> None: ...
