"""Builds and checks this computer's TensorRT engines ahead of time, so that the node starts at once."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

from foveanet_ros.cli.options import add_settings, camera_size, read_settings
from foveanet_ros.runtime.cache import cache_folder
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sizes", nargs="+", type=camera_size, metavar="WIDTHxHEIGHT", help="Each camera's size.")
    add_settings(parser, "mode", "refine", "precision", "model")


def run(arguments: argparse.Namespace) -> int:
    start, settings = time.monotonic(), read_settings(arguments).model_dump() | {"backend": "tensorrt"}
    with ThreadPoolExecutor() as pool, Segmenter(Settings(**settings)) as segmenter:
        list(pool.map(lambda size: segmenter.prepare(*size), arguments.sizes))
    print(f"The engines are ready in {cache_folder()}, after {time.monotonic() - start:.0f} s.")
    return 0
