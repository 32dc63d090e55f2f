"""FoveaNet's modes: how its graphs are joined."""

from foveanet_ros.manifest import Manifest
from foveanet_ros.model.adapter import adapter_name
from foveanet_ros.model.context import DINOV2
from foveanet_ros.pipeline import CANDIDATE, Pipeline, Step

# The parts that decide each mode's classes.
SCORING_PARTS = {
    "robust": ("fcn", "fcn_head", "context_head"),
    "accurate": ("fcn", "fcn_head"),
    "fast": ("enet", "enet_head"),
}
_LOOK = (
    Step("prepare", ("frame",), ("image",)),
    Step("pen", ("image",), ("heat",)),
    Step("locate", ("heat", "visible", "anchor"), ("window",)),
    Step("pen", ("image",), ("heatmap",)),  # The output is always this frame's own.
)
_HELD = "heat", CANDIDATE


def modes(manifest: Manifest) -> dict[str, Pipeline]:
    """The most accurate first. `foveanet export` writes them into the manifest, and only there are they read."""
    pipelines = {"accurate": _accurate(manifest), "fast": _fast(manifest)}
    return {"robust": _robust(manifest)} | pipelines if "context" in manifest.heads else pipelines


def trained_modes(manifest: Manifest) -> dict[str, Pipeline]:
    """Those that a model may declare: every network that scores their classes has learned them."""
    untrained = set(manifest.untrained)
    return {mode: pipeline for mode, pipeline in modes(manifest).items() if untrained.isdisjoint(SCORING_PARTS[mode])}


def _robust(manifest: Manifest) -> Pipeline:
    tokens = ["tokens"] if manifest.adaptations else []
    steps = [
        *_LOOK,
        Step("context", ("image",), ("context_logits", *tokens), lane=2),
        *_branches(manifest, "branch_scores"),
        Step("add_context", ("branch_scores", "context_logits"), ("scores",)),
        _perspective_crf("heat", "refined_scores"),
        *_decide(manifest, "robust", "context_logits"),
    ]
    return Pipeline.of(_adapted(steps, manifest, "robust", *tokens), held=_HELD, downloads=(DINOV2,))


def _accurate(manifest: Manifest) -> Pipeline:
    steps = [
        *_LOOK,
        *_branches(manifest, "scores"),
        _perspective_crf("heat", "refined_scores"),
        Step("plain_crf_accurate", ("scores", "image", "visible"), ("plain_scores",)),
        _perspective_crf("depth", "depth_scores"),
        *_decide(manifest, "accurate"),
        _baseline(manifest, "plain_scores", "plain_refined"),
        *([] if manifest.adaptations else [_baseline(manifest, "coarse_logits", "coarse_mask")]),
        _baseline(manifest, "depth_scores", "depth_refined"),
    ]
    return Pipeline.of(_adapted(steps, manifest, "accurate"), held=_HELD)


def _fast(manifest: Manifest) -> Pipeline:
    outputs = ("scores", "features", "cues") if manifest.has_cues else ("scores", "features")
    steps = [
        *_LOOK,
        Step("enet", ("image",), outputs, lane=1),
        Step("hierarchy", ("scores", "image", "visible", "features"), ("refined_scores",)),
        Step("plain_crf_fast", ("scores", "image", "visible"), ("plain_scores",)),
        *_decide(manifest, "fast"),
        _baseline(manifest, "plain_scores", "plain_refined"),
    ]
    return Pipeline.of(_adapted(steps, manifest, "fast"), held=_HELD)


def _adapted(steps: list[Step], manifest: Manifest, mode: str, *tokens: str) -> list[Step]:
    """Puts the mode's adapters, the oldest first, between the step that writes `scores` and those that read them."""
    names = [adapter_name(mode, number) for number in range(len(manifest.adaptations))]
    scores = [*(f"before_{name}" for name in names), "scores"]
    place, writer = next((place, step) for place, step in enumerate(steps) if "scores" in step.outputs)
    writer = writer._replace(outputs=tuple(scores[0] if name == "scores" else name for name in writer.outputs))
    adapters = [
        Step(f"adapt_{name}", (before, "image", "visible", "features", *tokens), (after,))
        for name, before, after in zip(names, scores[:-1], scores[1:], strict=True)
    ]
    return [*steps[:place], writer, *adapters, *steps[place + 1 :]]


def _branches(manifest: Manifest, scores: str) -> list[Step]:
    """The FCN's two branches, their fusion into `scores`, and the detector."""
    coarse_cues, fovea_cues, cues = (["coarse_cues"], ["fovea_cues"], ["cues"]) if manifest.has_cues else ([], [], [])
    return [
        Step("zoom", ("frame", "window"), ("zoomed",)),
        Step("fovea", ("zoomed",), ("fovea_logits", *fovea_cues)),
        Step("coarse", ("image",), ("coarse_logits", "features", *coarse_cues), lane=1),
        Step("fuse", ("coarse_logits", "fovea_logits", "window", *coarse_cues, *fovea_cues), (scores, *cues)),
        Step("detector", ("features",), ("box_logits", "box_sides"), lane=1),
        Step("boxes", ("box_logits", "box_sides", "visible"), ("boxes",), lane=1),
    ]


def _perspective_crf(distance: str, refined: str) -> Step:
    return Step("perspective_crf", ("scores", "image", "visible", "features", distance, "boxes"), (refined,))


def _decide(manifest: Manifest, mode: str, *context: str) -> list[Step]:
    steps = [Step("locate", ("heat", "visible", "prior"), (CANDIDATE,))]
    obstacles = []
    if "obstacles" in manifest.heads:
        steps.append(Step(f"obstacles_{mode}", ("cues", "scores", *context), ("obstacles",)))
        obstacles = ["obstacles"]
    steps += [
        Step("mask", ("scores", "ego", *obstacles), ("mask",)),
        Step("confidence", ("scores", *obstacles), ("confidence",)),
        Step("mask", ("refined_scores", "ego", *obstacles), ("refined",)),
    ]
    if "markings" in manifest.heads:
        steps.append(Step("markings", ("cues", "ego"), ("markings",)))
    return steps


def _baseline(manifest: Manifest, scores: str, mask: str) -> Step:
    """The papers' baselines know no obstacles."""
    return Step("baseline_mask" if "obstacles" in manifest.heads else "mask", (scores, "ego"), (mask,))
