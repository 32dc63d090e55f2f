"""Picks the subcommand, and turns errors into one message."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from foveanet_ros.errors import FoveaNetError

# Each has a module here with `add_arguments(parser)` and `run(arguments) -> int`.
COMMANDS = {
    "segment": "segment images, folders, videos and bags",
    "play": "publish a bag, video or folder as camera topics",
    "download": "download what the robust mode needs",
    "build-engines": "build TensorRT engines ahead of time",
    "doctor": "check the GPU, TensorRT, the engine cache and DDS",
    "verify": "check the GPU's results against the CPU's",
    "benchmark": "time this computer, beside the alternatives",
    "import": "make a model folder of your own ONNX network",
    "adapt": "adapt a model to a few frames that you labelled",
    "train": "train a model from a recipe",
    "label": "pick the frames worth labelling, or let a teacher label all",
    "ego-mask": "find the vehicle's own body in a drive",
    "export": "write a model folder from a training run",
    "evaluate": "score a model on a data set",
}
_MODULES = {"import": "import_network"}  # Python has a keyword of that name.


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="foveanet", description="Perspective-aware segmentation of driving scenes.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name == chosen:  # Only the chosen command pays for its imports.
            module = import_module(f"foveanet_ros.cli.{_MODULES.get(name, name.replace('-', '_'))}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser(argv[0] if argv else None).parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("foveanet_ros").setLevel(logging.INFO)
    try:
        return int(arguments.run(arguments))
    except (FoveaNetError, OSError) as error:
        print(f"foveanet: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
