"""FoveaNet's modes: how its graphs are joined."""

from foveanet_ros.manifest import Manifest
from foveanet_ros.model.context import DINOV2
from foveanet_ros.pipeline import CANDIDATE, Pipeline, Step

_LOOK = (
    Step("prepare", ("frame",), ("picture", "image")),
    Step("pen", ("image",), ("heat",)),
    Step("locate", ("heat", "visible", "anchor"), ("window",)),
)


def modes(manifest: Manifest) -> dict[str, Pipeline]:
    """The most accurate first. `foveanet export` writes them into the manifest, and only there are they read."""
    pipelines = {"accurate": _accurate(manifest), "fast": _fast(manifest)}
    return {"robust": _robust(manifest)} | pipelines if "context" in manifest.heads else pipelines


def _robust(manifest: Manifest) -> Pipeline:
    steps = [
        *_LOOK,
        Step("context", ("image",), ("context_logits",), lane=2),
        *_branches(manifest, "branch_scores"),
        Step("add_context", ("branch_scores", "context_logits"), ("scores",)),
        _perspective_crf("heat", "refined_scores"),
        *_decide(manifest, "robust"),
    ]
    return Pipeline.of(steps, downloads=(DINOV2,))


def _accurate(manifest: Manifest) -> Pipeline:
    steps = [
        *_LOOK,
        *_branches(manifest, "scores"),
        _perspective_crf("heat", "refined_scores"),
        Step("plain_crf_accurate", ("scores", "image", "visible"), ("plain_scores",)),
        _perspective_crf("depth", "depth_scores"),
        *_decide(manifest, "accurate"),
        _baseline(manifest, "plain_scores", "plain_refined"),
        _baseline(manifest, "coarse_logits", "coarse_mask"),
        _baseline(manifest, "depth_scores", "depth_refined"),
    ]
    return Pipeline.of(steps)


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
    return Pipeline.of(steps)


def _branches(manifest: Manifest, scores: str) -> list[Step]:
    """The FCN's two branches, their fusion into `scores`, and the detector."""
    fovea_cues, coarse_cues = (["fovea_cues"], ["coarse_cues"]) if manifest.has_cues else ([], [])
    steps = [
        Step("zoom", ("picture", "window"), ("zoomed",)),
        Step("fovea", ("zoomed",), ("fovea_logits", *fovea_cues)),
        Step("coarse", ("image",), ("coarse_logits", "features", *coarse_cues), lane=1),
        Step("fuse", ("coarse_logits", "fovea_logits", "window"), (scores,)),
        Step("detector", ("features",), ("box_logits", "box_sides"), lane=1),
        Step("boxes", ("box_logits", "box_sides", "visible"), ("boxes",), lane=1),
    ]
    if manifest.has_cues:
        steps.append(Step("fuse_cues", ("coarse_cues", "fovea_cues", "window"), ("cues",)))
    return steps


def _perspective_crf(distance: str, refined: str) -> Step:
    return Step("perspective_crf", ("scores", "image", "visible", "features", distance, "boxes"), (refined,))


def _decide(manifest: Manifest, mode: str) -> list[Step]:
    steps = [Step("locate", ("heat", "visible", "prior"), (CANDIDATE,))]
    obstacles = []
    if "obstacles" in manifest.heads:
        steps.append(Step(f"obstacles_{mode}", ("cues", "scores"), ("obstacles",)))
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
