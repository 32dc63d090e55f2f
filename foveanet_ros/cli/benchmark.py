"""Times this computer through each interface, beside the alternatives. What is not installed is skipped.

The exit status is 1 if a measurement failed; the others are still reported.
"""

import argparse
import json
import shlex
import tempfile
from itertools import product
from pathlib import Path

from foveanet_ros.benchmark import summary
from foveanet_ros.benchmark.order import SUBJECTS, Case, Order, Row
from foveanet_ros.benchmark.runner import Runner
from foveanet_ros.cli.numbers import count, positive
from foveanet_ros.cli.options import add_settings, camera_size, read_settings
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.manifest import AUTO, Manifest, model_folder
from foveanet_ros.storage.own_files import ReportFile

FORMAT_VERSION = 1
SIZES = (640, 480), (960, 720), (1920, 1080), (3840, 2160)
PEERS = "pytorch", "pydensecrf", "numpy"
_FIRST_REPORT = r'(\{\n  "format_version": 1,\n  "computer": .*\n\}\n)?'  # An interrupted run left it empty.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    subjects = "; ".join(f"{name}: {subject.description}" for name, subject in SUBJECTS.items())
    add("--subjects", nargs="+", choices=SUBJECTS, metavar="NAME", help=f"What to time (default: all). {subjects}.")
    add(
        "--sizes",
        nargs="+",
        type=camera_size,
        metavar="WxH",
        help="Camera sizes. (default: 640x480 960x720 1920x1080 3840x2160)",
    )
    add("--mode", help="Only this mode. (default: each of the model's)")
    add("--refine", action=argparse.BooleanOptionalAction, help="Only with, or only without, refining. (default: both)")
    add(
        "--encoding",
        choices=["rgb8", "h264"],
        default="rgb8",
        help="How the frames arrive. With h264, api, node and bag include decoding. (default: %(default)s)",
    )
    add(
        "--cameras",
        type=count,
        metavar="N",
        help="Instead, feed one node N cameras at 30 Hz and count the dropped frames. "
        "The defaults become 1920x1080, accurate and refined.",
    )
    add("--seconds", type=positive, default=3.0, help="How long to time each row. (default: %(default)g)")
    add("--time-limit", type=positive, metavar="SECONDS", help="Stop then, and report the rows so far.")
    add(
        "--peer-python",
        action="append",
        default=[],
        type=_interpreter,
        metavar="[PEER=]COMMAND",
        help=f"The Python for one of {', '.join(PEERS)}, or else for the first two. May be repeated.",
    )
    add("--output", type=Path, metavar="FILE", help="Also write the figures as JSON, after every row.")
    add_settings(parser, "backend", "precision", "model")


def run(arguments: argparse.Namespace) -> int:
    subjects = _subjects(arguments)
    cases = _cases(arguments)
    mode = cases[0].mode if len({case.mode for case in cases}) == 1 else "auto"
    settings = read_settings(arguments)
    model = model_folder(settings.model).absolute()
    settings = settings.model_copy(update={"mode": mode, "refine": any(case.refine for case in cases), "model": model})
    pythons = {peer: command for peers, command in arguments.peer_python for peer in peers}
    output = ReportFile(arguments.output, _FIRST_REPORT) if arguments.output else None

    with tempfile.TemporaryDirectory(prefix="foveanet-benchmark-") as folder:
        order = Order(
            cases=cases,
            settings=settings,
            folder=Path(folder),
            seconds=arguments.seconds,
            cameras=arguments.cameras,
            encoding=arguments.encoding,
        )
        runner, rows = Runner(order, pythons, arguments.time_limit), list[Row]()
        computer = runner.prepare(subjects)
        report: Row = {
            "format_version": FORMAT_VERSION,
            "computer": computer,
            "precision": computer.pop("precision", settings.precision),
            "encoding": order.encoding,
            "seconds": order.seconds,
            "cameras": order.cameras,
            "rows": rows,
        }
        for row in (row for name in subjects for row in runner.rows(name)):
            rows.append(row)
            report["ratios"] = summary.ratios(rows)
            if output:
                output.write(json.dumps(report, indent=2) + "\n")
    if not rows:
        raise FoveaNetError("Nothing to time: numpy has no refined rows, and pydensecrf has only those.")
    print(summary.text(report))
    return int(any(row["status"] == "failed" for row in rows))


def _subjects(arguments: argparse.Namespace) -> list[str]:
    """In a fixed order, since the peers check their masks against the API's."""
    refusals: dict[str, str] = {}
    if Manifest.load(model_folder(read_settings(arguments).model)).architecture is None:
        refusals["pytorch"] = "an imported network has no PyTorch form"
    for name, subject in SUBJECTS.items():
        if arguments.encoding == "h264" and not subject.takes_video:
            refusals[name] = "it takes no video"
        if arguments.cameras and name != "node":
            refusals[name] = "--cameras times only the node"
    for name in arguments.subjects or ():
        if name in refusals:
            raise FoveaNetError(f"Leave {name} out of --subjects: {refusals[name]}.")
    return [name for name in SUBJECTS if name in (arguments.subjects or SUBJECTS) and name not in refusals]


def _cases(arguments: argparse.Namespace) -> list[Case]:
    rig = arguments.cameras
    sizes = arguments.sizes or ([(1920, 1080)] if rig else SIZES)
    settings = read_settings(arguments)
    manifest = Manifest.load(model_folder(settings.model))
    modes = manifest.modes_for(settings.mode) if arguments.mode or rig else manifest.modes_for(AUTO)[::-1]
    refines = [arguments.refine] if arguments.refine is not None else [True] if rig else [False, True]
    return [Case(width, height, mode, refine) for (width, height), mode, refine in product(sizes, modes, refines)]


def _interpreter(text: str) -> tuple[tuple[str, ...], list[str]]:
    peer, _, command = text.partition("=")
    peers, command = ((peer,), command) if peer in PEERS else (PEERS[:2], text)
    if not (words := [command] if Path(command).is_file() else shlex.split(command)):
        raise argparse.ArgumentTypeError("give a Python interpreter, such as /usr/bin/python3")
    return peers, words
