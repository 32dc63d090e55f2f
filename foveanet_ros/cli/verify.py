"""Checks this computer's TensorRT engines against the CPU, in every mode, and writes a report to attach to a bug.

An engine that disagrees is built again in FP32. The exit status is 1 if that does not mend it, or if there is no GPU.
"""

import argparse
import json
import logging
import platform
from collections import defaultdict
from dataclasses import asdict
from importlib.metadata import distributions
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from foveanet_ros.cli.numbers import count
from foveanet_ros.cli.options import add_settings, camera_size, read_settings
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.evaluation.tables import Table
from foveanet_ros.frame import Pixels
from foveanet_ros.manifest import AUTO
from foveanet_ros.media.inputs import open_recording
from foveanet_ros.media.recording import RecordingError, Unreadable
from foveanet_ros.runtime.tensorrt.agreement import BOUNDS
from foveanet_ros.runtime.tensorrt.device import open_device
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings
from foveanet_ros.storage.own_files import ReportFile
from foveanet_ros.verification import ModeReport, verify_mode

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
MAX_STRIDE = 30  # So that only the start of a long recording is decoded.
PACKAGES = "cuda", "foveanet", "numpy", "nvidia", "onnx", "openvino", "pycuda", "tensorrt"
Size = tuple[int, int]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "input",
        nargs="?",
        type=Path,
        metavar="INPUT",
        help="A bag, video, image or folder. By default, built-in frames.",
    )
    source.add_argument(
        "--size", type=camera_size, metavar="WIDTHxHEIGHT", help="Of the built-in frames. By default, the model's own."
    )
    parser.add_argument("--frames", type=count, default=12, help="The most frames of each camera (default: 12).")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("foveanet-verify.json"), help="The report (default: %(default)s)."
    )
    parser.add_argument("--mode", default=AUTO, help="Only this mode. By default, all of the model's.")
    add_settings(parser, "precision", "model")


def run(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments)
    file = ReportFile(arguments.output)
    report: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "passed": False,
        "computer": f"{platform.platform()}, Python {platform.python_version()}",
        "packages": _packages(),
        "precision": settings.precision,
        "modes": [],
    }
    messages = BufferingHandler(capacity=2**31)
    messages.setLevel(logging.WARNING)
    logging.getLogger("foveanet_ros").addHandler(messages)
    try:
        _verify(arguments, settings, report)
    except FoveaNetError as error:
        report["error"] = str(error)
        raise
    finally:
        logging.getLogger("foveanet_ros").removeHandler(messages)
        report["warnings"] = [record.getMessage() for record in messages.buffer]
        file.write(json.dumps(report, indent=2) + "\n")
    print(f"{'Passed' if report['passed'] else 'FAILED'} on {report['gpu']}. The report is {arguments.output}")
    return 0 if report["passed"] else 1


def _verify(arguments: argparse.Namespace, settings: Settings, report: dict[str, Any]) -> None:
    device = open_device()
    report |= {"gpu": str(device.platform), "cuda_driver": device.driver_version}
    with (
        Segmenter(settings.model_copy(update={"backend": "tensorrt"})) as gpu,
        Segmenter(settings.model_copy(update={"backend": "cpu", "precision": "fp32"})) as cpu,
    ):
        report |= {"model": gpu.manifest.name, "precision": gpu.runtime.precision}
        if arguments.input:
            pictures = _read_pictures(arguments.input, arguments.frames)
        else:
            pictures = {arguments.size or gpu.manifest.working_sizes[0]: []}
        for size in pictures:
            for mode in gpu.manifest.modes_for(settings.mode):
                found = verify_mode(gpu, cpu, mode, size, pictures[size])
                print(_as_text(found), flush=True)
                report["modes"].append(_as_json(found))
    report["passed"] = not any(mode["problem"] for mode in report["modes"])


def _read_pictures(path: Path, most: int) -> dict[Size, list[Pixels]]:
    """Spread over each camera's frames. Only those of its first size count, since each size needs its own engines."""
    recording = open_recording(path)
    taken: dict[str, list[Pixels]] = {camera: [] for camera, frames in recording.cameras.items() if frames}
    strides = {camera: min(max(frames // most, 1), MAX_STRIDE) for camera, frames in recording.cameras.items()}
    due: dict[str, int] = defaultdict(int)
    for stamped in recording.frames():
        if isinstance(stamped, Unreadable):
            log.warning("Passing over %s", stamped)
            continue
        earlier, shape = taken.setdefault(stamped.camera, []), (stamped.frame.height, stamped.frame.width, 3)
        if len(earlier) < most and stamped.index >= due[stamped.camera] and (not earlier or earlier[0].shape == shape):
            earlier.append(stamped.frame.rgb())
            due[stamped.camera] = stamped.index + strides[stamped.camera]
        if all(len(pictures) == most for pictures in taken.values()):
            break
    by_size: dict[Size, list[Pixels]] = defaultdict(list)
    for pictures in taken.values():
        for picture in pictures:
            by_size[picture.shape[1], picture.shape[0]].append(picture)
    if not by_size:
        raise RecordingError(f"{path} holds no frame that can be read.")
    return by_size


def _as_text(report: ModeReport) -> str:
    rows = [
        (
            f"{step.step.graph} -> {', '.join(step.step.outputs)}",
            step.precision,
            100 * step.agreement,
            100 * BOUNDS[step.precision].least_agreement,
            1000 * step.seconds,
            None if step.passed else "WRONG",
        )
        for step in report.steps
    ]
    title = f"Mode {report.mode} at {report.width}x{report.height}"
    lines = [Table(title, ["Stage", "Precision", "Agreement %", "Needed %", "ms", ""], rows, decimals=2).markdown(), ""]
    for name, share in report.equal_pixels.items():
        lines.append(f"{name}: {share:.3%} of the pixels equal the CPU's, over {report.frames} frames.")
    if report.other_foveas:
        lines.append(f"On {report.other_foveas} of them a near-tie moved the fovea, so both were given the CPU's.")
    if report.problem:
        lines.append(report.problem)
    return "\n".join(lines) + "\n"


def _as_json(report: ModeReport) -> dict[str, Any]:
    steps = [step._asdict() | {"step": step.step._asdict(), "passed": step.passed} for step in report.steps]
    return asdict(report) | {"steps": steps}


def _packages() -> dict[str, str]:
    versions = {str(package.name).lower(): package.version for package in distributions()}
    return {name: versions[name] for name in sorted(versions) if name.startswith(PACKAGES)}
