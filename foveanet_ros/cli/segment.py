"""Segments images, videos and bags, and the folders that hold them. Run it again to resume.

The exit status is 0 if every frame was segmented, 3 if some were not and the report lists them, and 1 if the run
could not be done.
"""

import argparse
import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from tqdm.contrib.logging import logging_redirect_tqdm

from foveanet_ros.batch import first_release
from foveanet_ros.batch.cameras import check_ego_masks_are_used
from foveanet_ros.batch.folder import OutputFolder
from foveanet_ros.batch.job import Job, Outcome, Request
from foveanet_ros.batch.plan import as_given, plan
from foveanet_ros.batch.progress import Progress, ProgressBar
from foveanet_ros.batch.runner import JobRunner
from foveanet_ros.batch.sinks import USUAL_TOPICS
from foveanet_ros.cli.ego_mask_option import add_ego_masks, read_ego_masks
from foveanet_ros.cli.ground_options import add_ground_options, read_ground, read_mount
from foveanet_ros.cli.options import add_settings, needs_extra, read_settings
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.ground.view import NO_GROUND, Ground
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.result import Output
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.storage.own_files import ReportFile
from foveanet_ros.topics import SHARED_TOPICS, TOPICS

FORMAT_VERSION = 1
REPORT = "foveanet-report.json"
INCOMPLETE = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    more_topics = [name for name in (*TOPICS, *SHARED_TOPICS, "label_info") if name not in USUAL_TOPICS]
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="An image, a video, a bag or a folder.")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="Where the results go.")
    parser.add_argument(
        "--overlay", action="store_true", help="Also draw the classes over each image, and make a video of each camera."
    )
    parser.add_argument(
        "--topic",
        action="append",
        default=[],
        type=_camera,
        metavar="[NAME=]TOPIC",
        help="Only this camera of a bag, with its results under /foveanet/NAME. May be repeated.",
    )
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        choices=more_topics,
        metavar="TOPIC",
        help=f"Also write this topic of the node. May be repeated. One of: {', '.join(more_topics)}.",
    )
    add_ego_masks(parser)
    parser.add_argument("--overwrite", action="store_true", help="Replace these inputs' earlier results.")
    parser.add_argument("--ray", metavar="ADDRESS", help="Spread the inputs over the Ray cluster at HOST:PORT or auto.")
    add_settings(parser)
    add_ground_options(parser)


def run(arguments: argparse.Namespace) -> int:
    request = _read_request(arguments)
    manifest = Manifest.load(model_folder(request.settings.model))
    output = OutputFolder(arguments.output, request)
    jobs = plan(arguments.inputs, output)
    _check_also(request, manifest, jobs)
    check_ego_masks_are_used(request.ego_masks, [job.source for job in jobs], request.cameras)
    with _stopping_on_sigterm(), output.locked():
        report = ReportFile(output.path / REPORT, first_release.REPORT)
        output.claim(jobs, arguments.overwrite)
        earlier = {job: outcome for job in jobs if (outcome := output.finished(job))}
        remaining = [job for job in jobs if job not in earlier]
        with closing(ProgressBar(remaining)) as progress, logging_redirect_tqdm():
            if remaining:
                _process(remaining, request, output, progress, arguments.ray)
        outcomes = [earlier.get(job) or progress.outcomes[job] for job in jobs]
        _fail_inputs_without_frames(arguments.inputs, outcomes)
        report.write(_report(manifest, outcomes))
    return _sum_up(outcomes, len(earlier), arguments.output)


def _camera(text: str) -> tuple[str, str]:
    name, _, topic = text.rpartition("=")
    if not re.fullmatch(r"([A-Za-z]\w*)?", name, re.ASCII):
        raise argparse.ArgumentTypeError(f"{name!r} is not a camera name: use letters, digits and underscores")
    return "/" + topic.strip("/"), name


def _read_request(arguments: argparse.Namespace) -> Request:
    settings, cameras = read_settings(arguments), dict(arguments.topic)
    names = [name for name in cameras.values() if name]
    if len(set(names)) < len(names):
        raise FoveaNetError("Two cameras have one name. Give each --topic its own.")
    if settings.model:  # A fleet's workers start in other folders.
        settings = settings.model_copy(update={"model": model_folder(settings.model).absolute()})
    geometry = read_mount(arguments), read_ground(arguments), arguments.lidar
    return Request(settings, arguments.overlay, cameras, tuple(arguments.also), read_ego_masks(arguments), *geometry)


def _check_also(request: Request, manifest: Manifest, jobs: list[Job]) -> None:
    has_bag = any(job.kind == "bag" for job in jobs)
    ground = Ground(manifest.classes, request.ground)
    for name in ("points", "label_info"):
        if name in request.also and not has_bag:
            raise FoveaNetError(f"--also {name} is written only for a bag, and no input is one.")
    for topic in request.topics:
        if topic.source is Output.REFINED and not request.settings.refine:
            raise FoveaNetError(f"--also {topic.name} needs the refined mask. Leave out --no-refine.")
        if not topic.is_served_by(request.outputs(manifest)):
            able = [name for name, mode in manifest.modes.items() if topic.is_served_by(mode.outputs)]
            remedy = f"Use --mode {' or '.join(able)}." if able else f"No mode of {manifest.name} has it."
            raise FoveaNetError(f"--also {topic.name}: the mode {request.settings.mode} lacks that output. {remedy}")
        if topic.needs_free_space and not ground.has_ground:
            raise FoveaNetError(f"--also {topic.name}: {manifest.name} cannot serve it, since {NO_GROUND}")
        if (topic.needs_camera or topic.needs_mount) and not (has_bag or request.mount.field_of_view):
            more = " and --height" if topic.needs_mount else ""
            raise FoveaNetError(f"--also {topic.name} needs the camera's calibration: a bag, or --field-of-view{more}.")
        if topic.needs_mount and not (has_bag or request.mount.height):
            raise FoveaNetError(f"--also {topic.name} needs the camera's mount: a bag, or --height and --pitch.")


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """As on Ctrl-C, so that the drafts are cleared away."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _fail_inputs_without_frames(inputs: list[Path], outcomes: list[Outcome]) -> None:
    """A bag without a camera is passed over only where the path that led to it gave frames."""
    passed_over = [outcome for outcome in outcomes if outcome.passed_over]
    if not passed_over:
        return
    barren = set(map(as_given, inputs))
    for source in (Path(outcome.source) for outcome in outcomes if outcome.frames):
        barren -= {source, *source.parents}
    for outcome in passed_over:
        if not barren.isdisjoint((Path(outcome.source), *Path(outcome.source).parents)):
            outcome.problems.append(str(outcome.passed_over))
            print(f"foveanet: {outcome.passed_over}", file=sys.stderr)


def _process(jobs: list[Job], request: Request, output: OutputFolder, progress: Progress, ray: str | None) -> None:
    if ray is None:
        with (
            Segmenter(request.settings) as segmenter,
            closing(JobRunner(segmenter, request, output, progress)) as worker,
        ):
            worker.run(jobs)
    else:
        with needs_extra("fleet"):
            from foveanet_ros.batch.fleet import run_on_fleet
        run_on_fleet(ray, jobs, request, output, progress)


def _report(manifest: Manifest, outcomes: list[Outcome]) -> str:
    classes = [semantic_class.name for semantic_class in manifest.classes]
    report = {"format_version": FORMAT_VERSION, "classes": classes, "inputs": list(map(asdict, outcomes))}
    return json.dumps(report, indent=2) + "\n"


def _sum_up(outcomes: list[Outcome], earlier: int, output: Path) -> int:
    frames = sum(outcome.frames for outcome in outcomes)
    incomplete = sum(bool(outcome.problems) for outcome in outcomes)
    resumed = f" ({earlier} done earlier)" if earlier else ""
    lines = [f"Frames segmented: {frames}. Inputs: {len(outcomes)}{resumed}. Results: {output}"]
    if picture := next(_pictures(outcomes, output), None):
        lines.append(f"To see them, open {picture}")
    if incomplete:
        lines.append(f"Inputs with frames that were not segmented: {incomplete}. The reasons are in {output / REPORT}")
    print("\n".join(lines).encode(errors="replace").decode())  # A file's name need not be valid text.
    return 0 if not incomplete else INCOMPLETE if frames else 1


def _pictures(outcomes: list[Outcome], output: Path) -> Iterator[Path]:
    for path in (output / name for outcome in outcomes for name in outcome.outputs):
        if path.is_dir():
            yield from sorted(path.glob("overlay*.mp4"))
        elif path.suffix == ".jpg":
            yield path
