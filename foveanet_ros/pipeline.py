"""A mode, as a model declares it: which graph reads which tensors, and which tensors are outputs.

The host supplies these tensors:

    frame     the camera's RGB bytes
    ego       the ego mask at the camera's size
    visible   the share of each heatmap cell that is neither padding nor the vehicle's own body
    anchor    where this frame's fovea is drawn to
    prior     the same for `candidate`
    depth     for one baseline

A mode that writes `candidate`, the window that this frame alone would choose, gets a fovea that holds still. It may
list `candidate` and tensors on the way there as `held`: a stream computes those only a few times a second.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pydantic import Field, field_serializer, model_validator

from foveanet_ros.records import Strict
from foveanet_ros.result import Output
from foveanet_ros.storage.downloads import Download

HOST_TENSORS = ("frame", "ego", "visible", "anchor", "prior", "depth")
CANDIDATE = "candidate"
_USUAL_TENSORS = {Output.FOVEA: "window"}  # The others have their output's name.


class Step(NamedTuple):
    graph: str  # The name of an ONNX file in the model folder.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    lane: int = 0  # On a GPU, the lanes run side by side.


class Pipeline(Strict):
    steps: tuple[Step, ...] = Field(min_length=1)
    outputs: dict[Output, str]  # The tensor that holds each.
    held: tuple[str, ...] = ()
    fovea_from_calibration: bool = False  # A calibrated camera's fovea is drawn to the vanishing point.
    downloads: tuple[Download, ...] = ()  # Weights that its graphs read, and the model folder does not hold.

    @model_validator(mode="after")
    def _writes_each_tensor_once_before_it_is_read(self) -> "Pipeline":
        known = set(HOST_TENSORS)
        for step in self.steps:
            if missing := set(step.inputs) - known:
                raise ValueError(f"{step.graph} reads {', '.join(sorted(missing))}, which no earlier step writes")
            if repeated := set(step.outputs) & known:
                raise ValueError(f"{step.graph} writes {', '.join(sorted(repeated))}, which is already written")
            if not 0 <= step.lane < len(self.steps):
                raise ValueError(f"{step.graph} cannot run in lane {step.lane}")
            known.update(step.outputs)
        if missing := set(self.outputs.values()) - known:
            raise ValueError(f"no step writes the output {', '.join(sorted(missing))}")
        on_the_way = {name for step in steps_for([CANDIDATE], self.steps) for name in step.outputs}
        if strays := set(self.held) - on_the_way:
            raise ValueError(f"{', '.join(sorted(strays))} cannot be held, since it does not lead to {CANDIDATE}")
        return self

    @field_serializer("steps")
    def _name_the_fields(self, steps: Sequence[Step]) -> list[dict[str, Any]]:
        return [step._asdict() for step in steps]

    @classmethod
    def of(cls, steps: Sequence[Step], **fields: Any) -> "Pipeline":
        """With every output that one of the steps writes under its usual name."""
        written = {name for step in steps for name in step.outputs}
        usual = {output: _USUAL_TENSORS.get(output, output.value) for output in Output}
        outputs = {output: tensor for output, tensor in usual.items() if tensor in written}
        return cls(steps=tuple(steps), outputs=outputs, **fields)

    def tensors_for(self, outputs: Collection[Output]) -> frozenset[str]:
        """What to fetch for those of `outputs` that this mode has, and to steady the fovea if they need one."""
        tensors = {self.outputs[output] for output in outputs if output in self.outputs}
        places_fovea = any("anchor" in step.inputs for step in steps_for(tensors, self.steps))
        if places_fovea and any(CANDIDATE in step.outputs for step in self.steps):
            tensors.add(CANDIDATE)
        return frozenset(tensors)


def steps_for(tensors: Collection[str], steps: Sequence[Step]) -> list[Step]:
    """Only the steps that lead to `tensors`, in order."""
    wanted = set(tensors)
    needed = []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            wanted.update(step.inputs)
            needed.append(step)
    return needed[::-1]


def phases_for(
    requests: Sequence[Collection[str]], steps: Sequence[Step], known: Collection[str] = ()
) -> list[list[Step]]:
    """For each request in turn, the steps that the earlier ones have not run. `known` tensors are not computed."""
    steps = [step for step in steps if set(step.outputs).isdisjoint(known)]
    phases: list[list[Step]] = []
    for tensors in requests:
        phases.append([step for step in steps_for(tensors, steps) if not any(step in phase for phase in phases)])
    return phases
