"""Downloads what a model's modes need from Hugging Face, and checks it. For the shipped model, that is DINOv2."""

import argparse
from pathlib import Path

from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.storage.downloads import download_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, metavar="DIR", help="A model folder. (default: the shipped model)")


def run(arguments: argparse.Namespace) -> int:
    manifest = Manifest.load(model_folder(arguments.model))
    needy = {mode: pipeline.downloads for mode, pipeline in manifest.modes.items() if pipeline.downloads}
    if not needy:
        print(f"{manifest.name} needs no download.")
        return 0
    for mode, downloads in needy.items():
        for download in downloads:
            print(f"Mode {mode} has {download.fetch()}")
    print(
        f"For a vehicle without a network, copy {download_folder()} to it: "
        "as ~/.local/share/foveanet, or anywhere that FOVEANET_DOWNLOADS names."
    )
    return 0
