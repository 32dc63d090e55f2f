"""Brings a stored manifest up to the present format. Nothing else knows of older ones."""

from typing import Any

# Format 1 left the pipeline to the code, so every model of that format has this one. It must never change.
_FIRST_STEPS = [
    ("prepare", ["frame"], ["picture", "image"]),
    ("pen", ["image"], ["heat"]),
    ("locate", ["heat", "visible", "anchor"], ["window"]),
]
_LAST_STEPS = [
    ("locate", ["heat", "visible", "prior"], ["candidate"]),
    ("mask", ["scores", "ego"], ["mask"]),
    ("confidence", ["scores"], ["confidence"]),
    ("mask", ["refined_scores", "ego"], ["refined"]),
    ("mask", ["plain_scores", "ego"], ["plain_refined"]),
]
_OUTPUTS = {"fovea": "window", "heatmap": "heat"} | {
    name: name for name in ("mask", "refined", "confidence", "plain_refined")
}
_MODES = {
    "accurate": {
        "steps": [
            *_FIRST_STEPS,
            ("zoom", ["picture", "window"], ["zoomed"]),
            ("fovea", ["zoomed"], ["fovea_logits"]),
            ("coarse", ["image"], ["coarse_logits", "features"], 1),
            ("fuse", ["coarse_logits", "fovea_logits", "window"], ["scores"]),
            ("detector", ["features"], ["box_logits", "box_sides"], 1),
            ("boxes", ["box_logits", "box_sides", "visible"], ["boxes"], 1),
            ("perspective_crf", ["scores", "image", "visible", "features", "heat", "boxes"], ["refined_scores"]),
            ("plain_crf_accurate", ["scores", "image", "visible"], ["plain_scores"]),
            ("perspective_crf", ["scores", "image", "visible", "features", "depth", "boxes"], ["depth_scores"]),
            *_LAST_STEPS,
            ("mask", ["coarse_logits", "ego"], ["coarse_mask"]),
            ("mask", ["depth_scores", "ego"], ["depth_refined"]),
        ],
        "outputs": _OUTPUTS | {name: name for name in ("boxes", "coarse_mask", "depth_refined")},
    },
    "fast": {
        "steps": [
            *_FIRST_STEPS,
            ("enet", ["image"], ["scores", "features"], 1),
            ("hierarchy", ["scores", "image", "visible", "features"], ["refined_scores"]),
            ("plain_crf_fast", ["scores", "image", "visible"], ["plain_scores"]),
            *_LAST_STEPS,
        ],
        "outputs": _OUTPUTS,
    },
}
_SHIPPED_NAME = "foveanet-camvid"
_SHIPPED_TERMS = "For research and other non-commercial use only."
_UNKNOWN_TERMS = f"Not recorded. If it was trained from {_SHIPPED_NAME}: {_SHIPPED_TERMS}"


def from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {
        "format_version": 2,
        "origin": ["A model of format 1, which recorded no origin."],
        "terms": [_SHIPPED_TERMS if fields.get("name") == _SHIPPED_NAME else _UNKNOWN_TERMS],
        "modes": _MODES,
    }
