"""Writes a model folder from a training run, and checks its graphs against PyTorch."""

import argparse
from pathlib import Path

from foveanet_ros.cli.options import needs_extra
from foveanet_ros.sample import render
from foveanet_ros.storage.model_files import check_replaceable, model_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN", help="A training run, or a model folder.")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="The model folder to write.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the model that is already in DIR.")


def run(arguments: argparse.Namespace) -> int:
    with needs_extra("train"):
        from foveanet_ros.export.check import verify
        from foveanet_ros.export.readiness import check_readiness
        from foveanet_ros.export.writer import export
        from foveanet_ros.training.first_release import load_network

    output: Path = arguments.output
    check_replaceable(output, arguments.overwrite)
    network = load_network(arguments.source)
    check_readiness(network.manifest)
    with model_files(output).writing() as draft:
        export(network, draft)
        agreement = verify(draft, render(0, 640, 400).image)
    print(f"Wrote {output}. Its masks agree with PyTorch on at least {min(agreement.values()):.2%} of pixels.")
    return 0
