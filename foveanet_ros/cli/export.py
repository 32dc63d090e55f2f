"""Writes a model folder from a training run, and checks its graphs against PyTorch."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from foveanet_ros.cli.options import needs_extra
from foveanet_ros.frame import Pixels
from foveanet_ros.media.blindness import blindness
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import Recording, RecordingError
from foveanet_ros.media.sampling import spread_frames
from foveanet_ros.sample import render
from foveanet_ros.storage.model_files import check_replaceable, model_files

CALIBRATION_FRAMES = 10  # Of each camera.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN", help="A training run, or a model folder.")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="The model folder to write.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the model that is already in DIR.")
    parser.add_argument(
        "--calibrate",
        nargs="+",
        type=Path,
        metavar="RECORDING",
        help="Bags, videos or image folders of real streets, from which INT8 takes its ranges. "
        "The model then runs in INT8 on CPUs that gain from it.",
    )


def run(arguments: argparse.Namespace) -> int:
    with needs_extra("train"):
        from foveanet_ros.export.calibrate import input_ranges
        from foveanet_ros.export.check import verify
        from foveanet_ros.export.readiness import check_readiness
        from foveanet_ros.export.writer import export
        from foveanet_ros.training.first_release import load_network

    output: Path = arguments.output
    check_replaceable(output, arguments.overwrite)
    network = load_network(arguments.source)
    check_readiness(network.manifest)
    if arguments.calibrate:
        network.calibrate(input_ranges(network, _pictures([open_recording(path) for path in arguments.calibrate])))
    with model_files(output).writing() as draft:
        export(network, draft)
        agreement = verify(draft, render(0, 640, 400).image)
    print(f"Wrote {output}. Its masks agree with PyTorch on at least {min(agreement.values()):.2%} of pixels.")
    return 0


def _pictures(recordings: Sequence[Recording]) -> Iterator[Pixels]:
    """A blank frame would give ranges that clip every real one."""
    for recording in recordings:
        frames = [stamped.frame for stamped in spread_frames(recording, CALIBRATION_FRAMES)]
        clear = [frame for frame in frames if not blindness(frame, None)]
        if not clear:
            raise RecordingError(f"{recording.path} has no clear frame to calibrate on. Give another recording.")
        yield from (frame.rgb() for frame in clear)
