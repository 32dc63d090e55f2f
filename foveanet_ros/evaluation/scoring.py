"""Runs a data set through the segmenter, and gathers the scores and the worst frames."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from foveanet_ros.datasets.classes import CITYSCAPES, DataError
from foveanet_ros.datasets.objects import SMALL_HEIGHT
from foveanet_ros.datasets.reader import DataSet, Sample
from foveanet_ros.evaluation.instances import count_held, find_instances, small_centres
from foveanet_ros.evaluation.methods import Method, find_depth, methods_of, published_method, read_depth, run_methods
from foveanet_ros.evaluation.metrics import CITYSCAPES_SIZES, Scores, Tally, confusion, percent
from foveanet_ros.evaluation.road import MarkingTally, ObstacleTally
from foveanet_ros.manifest import AUTO
from foveanet_ros.result import BASELINES, Output, Result
from foveanet_ros.segmenter import Segmenter

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Failure:
    """A frame, and the percentage that went wrong: of its labelled pixels, or else of its small road users."""

    wrong: float
    sample: Sample
    result: Result


def evaluate(
    segmenter: Segmenter,
    data: DataSet,
    *,
    ablation: bool = False,
    depth_folder: Path | None = None,
    limit: int | None = None,
    small_height: int = SMALL_HEIGHT,
    worst: int = 12,
) -> tuple[Scores, list[Failure]]:
    """The report as it is saved, and the worst frames."""
    if not (data.has_labels or data.has_boxes):
        raise DataError(f"{data.name} has neither labels nor boxes to score against. Choose another split.")
    classes, published = segmenter.manifest.classes, published_method(segmenter.manifest, segmenter.settings)
    methods: Sequence[Method] = [published]
    if ablation:
        ready = {published.mode, *segmenter.manifest.modes_for(AUTO)}  # An ablation starts no download.
        rows = [method for method in methods_of(segmenter.manifest) if method.mode in ready]
        methods = [method for method in rows if depth_folder or method.output is not Output.DEPTH_REFINED]
    count = min(len(data), limit or len(data))
    indices = [n * len(data) // count for n in range(count)]
    depths = {n: find_depth(depth_folder, data.files[n].name) for n in indices} if depth_folder else {}

    scored = {entry.name for entry in segmenter.manifest.scored_classes}
    official = data.layout == "cityscapes" and scored == {entry.name for entry in CITYSCAPES}
    tallies = {method: Tally(classes, CITYSCAPES_SIZES if official else None) for method in methods}
    has_ground = data.has_labels and segmenter.manifest.ground
    obstacles = {method: ObstacleTally(segmenter.manifest) for method in methods if has_ground}
    extras = segmenter.model.outputs & {Output.MARKINGS} if data.has_markings else frozenset()
    markings = {method: MarkingTally() for method in methods if extras and method.output not in BASELINES}
    held: Counter[Method] = Counter()
    failures: list[Failure] = []
    small = 0
    with closing(segmenter.stream()) as stream:
        for index in tqdm(indices, data.name, unit="frame", disable=None):
            sample = data[index]
            depth = read_depth(depths[index], sample.image.shape) if depths else None
            results = run_methods(stream, sample.image, methods, depth, extras)
            for method, tally in markings.items():
                if sample.markings is not None and (paint := results[method].markings) is not None:
                    tally.add(sample.markings, sample.labels, paint)
            instances = find_instances(sample, classes, small_height)
            centres = small_centres(sample, instances, small_height)
            small += len(centres)
            here = {method: count_held(centres, result.fovea) for method, result in results.items() if result.fovea}
            held.update(here)
            if sample.labels is None:
                wrong = percent(len(centres) - here[published], len(centres))
            else:
                for method, result in results.items():
                    mask = getattr(result, method.output.value)
                    tallies[method].add(sample.labels, instances, mask)
                    if obstacles:
                        obstacles[method].add(sample.labels, mask)
                pixels = confusion(sample.labels, getattr(results[published], published.output.value), len(classes))
                wrong = percent(pixels.sum() - pixels.trace(), pixels.sum())
            if wrong:
                failures.append(Failure(wrong, sample, results[published]))
                failures = sorted(failures, key=lambda failure: -failure.wrong)[:worst]

    return {
        "format_version": FORMAT_VERSION,
        "model": segmenter.manifest.name,
        "backend": segmenter.backend,
        "precision": segmenter.runtime.precision,
        "data": data.name,
        "frames": count,
        "instances": "labelled" if data.has_instances else "connected regions" if data.has_labels else "boxes",
        "small_height": small_height,
        "small_objects": small,
        "published": published.name,
        "methods": {
            method.name: {
                "mode": method.mode,
                "small_in_fovea": percent(held[method], small) if method.has_fovea else None,
                **(tally.scores() if data.has_labels else {}),
                **(obstacles[method].scores() if obstacles else {}),
                **(markings[method].scores() if method in markings else {}),
            }
            for method, tally in tallies.items()
        },
        "worst_frames": {failure.sample.name: failure.wrong for failure in failures},
    }, failures
