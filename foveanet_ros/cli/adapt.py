"""Adapts a model to your vehicle from a few labelled frames, on the CPU, and writes it as a model folder."""

import argparse
from pathlib import Path

from foveanet_ros.cli.numbers import count
from foveanet_ros.cli.options import needs_extra
from foveanet_ros.manifest import model_folder
from foveanet_ros.storage.model_files import check_replaceable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=Path, metavar="LABELS", help="A folder of labelled frames, as a labelling tool exports it.")
    add("--output", type=Path, required=True, metavar="DIR", help="The model folder to write.")
    add("--model", type=Path, metavar="DIR", help="The model to start from. (default: the shipped model)")
    add(
        "--new",
        type=_assignment,
        action="append",
        default=[],
        metavar="LABEL[=CATEGORY]",
        help="Make this label a class of its own, as in truck, or gravel=flat for ground. "
        "A label that the model does not know becomes one without this.",
    )
    add(
        "--merge",
        type=_assignment,
        action="append",
        default=[],
        metavar="LABEL=CLASS,...",
        help="This label stands for these of the model's classes, as in paved=road,sidewalk. With none, it is ignored.",
    )
    add("--steps", type=count, default=2400, help="Of learning, for each mode. (default: %(default)s)")
    add("--overwrite", action="store_true", help="Replace the model that is already in the output folder.")


def run(arguments: argparse.Namespace) -> int:
    with needs_extra("train"):
        from foveanet_ros.adapting.adaptation import adapt
        from foveanet_ros.adapting.report import PAGE

    output: Path = arguments.output
    check_replaceable(output, arguments.overwrite)
    merge = {label: [name for name in names.split(",") if name.strip()] for label, names in arguments.merge}
    labels, parent = arguments.labels.expanduser().resolve(), model_folder(arguments.model)
    scores = adapt(labels, parent, output, arguments.steps, dict(arguments.new), merge)
    print(scores.markdown())
    print(f"\nWrote {output}. Give it to the node as `model`. Pictures: {output / PAGE}")
    return 0


def _assignment(text: str) -> tuple[str, str]:
    label, _, value = text.partition("=")
    return label, value.strip()
