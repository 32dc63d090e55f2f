"""Writes a model folder from a training run, and checks its graphs against PyTorch."""

import argparse
import tempfile
from pathlib import Path

from foveanet_ros.cli.options import needs_extra
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.sample import render


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN", help="A training run, or a model folder.")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="The model folder to write.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the model that is already in DIR.")


def run(arguments: argparse.Namespace) -> int:
    with needs_extra("train"):
        from foveanet_ros.export.check import verify
        from foveanet_ros.export.writer import export
        from foveanet_ros.model.network import FoveaNet

    output: Path = arguments.output
    if output.exists() and any(output.iterdir()) and not arguments.overwrite:
        raise FoveaNetError(f"{output} is not empty. Choose another folder, or pass --overwrite.")
    network = FoveaNet.load(arguments.source)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output) as draft:  # A failed export leaves the old model whole.
        export(network, Path(draft))
        agreement = verify(Path(draft), render(0, 640, 400).image)
        for path in Path(draft).iterdir():
            path.replace(output / path.name)
    print(f"Wrote {output}. Its masks agree with PyTorch on at least {min(agreement.values()):.2%} of pixels.")
    return 0
