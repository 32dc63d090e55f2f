"""Turns a segmentation network in an ONNX file into a model folder. It needs no data and no training.

The file tells its size, layout, input type and kind of output. By default the input is RGB, normalised as for ImageNet.
"""

import argparse
import logging
from pathlib import Path
from typing import get_args

import cv2

from foveanet_ros.cli.options import camera_size, needs_extra
from foveanet_ros.datasets.class_file import read_classes
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.frame import Frame
from foveanet_ros.importing.options import ImportOptions
from foveanet_ros.importing.output_format import Values
from foveanet_ros.media import drawing
from foveanet_ros.media.images import read_image
from foveanet_ros.sample import render
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings
from foveanet_ros.storage.model_files import model_files
from foveanet_ros.storage.own_files import is_empty
from foveanet_ros.topics import TOPICS

log = logging.getLogger(__name__)
PREVIEW = "overlay.jpg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("network", type=Path, metavar="NETWORK.onnx", help="A network with one input, the picture.")
    add("--classes", required=True, metavar="camvid|cityscapes|FILE", help="A FILE has the names in the order of ids.")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="The model folder to write.")
    add("--overwrite", action="store_true", help="Replace the model that is already in DIR.")
    add("--name", help="The model's name. (default: the file's)")
    add("--terms", action="append", default=[], metavar="TEXT", help="The terms of its weights. May be repeated.")
    add("--image", type=Path, help=f"A picture for the first overlay, DIR/{PREVIEW}. (default: a rendered street)")

    add = parser.add_argument_group("the network's input").add_argument
    add("--mean", nargs="+", type=float, default=[], metavar="X", help="One number, or three in the network's order.")
    add("--deviation", nargs="+", type=float, default=[], metavar="X", help="What it divides by after --mean.")
    add(
        "--range",
        type=int,
        choices=(1, 255),
        help="What white is before --mean applies. Alone, it means no mean and no deviation. "
        "(default: 255 if --mean or --deviation is over 1)",
    )
    add("--bgr", action="store_true", help="It takes blue first.")
    add("--size", type=camera_size, metavar="WxH", help="The one size at which to run a network that takes any.")
    add("--layout", choices=("nchw", "nhwc"), help="Where the colours are, if the file does not tell.")

    add = parser.add_argument_group("the network's output").add_argument
    add("--output-name", metavar="NAME", help="Which one to use, if it has several.")
    add("--values", choices=get_args(Values), help="What it holds. (default: told from its values)")


def run(arguments: argparse.Namespace) -> int:
    output: Path = arguments.output
    if not is_empty(output) and not arguments.overwrite:
        raise FoveaNetError(f"{output} is not empty. Choose another folder, or pass --overwrite.")
    options = _read_options(arguments)
    picture = read_image(arguments.image) if arguments.image else Frame(render(0).image)
    with needs_extra("train"):
        from foveanet_ros.importing.importer import import_network

    with model_files(output).writing() as draft:
        found = import_network(arguments.network, options, draft)
        with Segmenter(Settings(model=draft, backend="cpu")) as segmenter:
            result = segmenter.segment(picture)
        overlay = drawing.overlay(picture, result.best_mask, options.classes, result.fovea)
        (draft / PREVIEW).write_bytes(cv2.imencode(".jpg", overlay[..., ::-1])[1].data)

    unserved = [name for name, topic in TOPICS.items() if not topic.is_served_by(segmenter.model.outputs)]
    print(f"Input: {found.input}, with {found.normalisation}")
    print(f"Output: {found.output.values} of {len(options.classes)} classes, at stride {found.stride}")
    print(f"Terms: {segmenter.manifest.terms_text}")
    print(f"Topics that it cannot serve: {', '.join(unserved)}")
    print(f"Wrote {output}. Look at {output / PREVIEW} before you use it.")
    if found.doubt:
        log.warning("WARNING: the normalisation looks wrong. %s. Import it again with the right one.", found.doubt)
    return 0


def _read_options(arguments: argparse.Namespace) -> ImportOptions:
    return ImportOptions(
        classes=read_classes(arguments.classes),
        name=arguments.name,
        terms=tuple(arguments.terms),
        size=arguments.size,
        layout=arguments.layout,
        mean=tuple(arguments.mean),
        deviation=tuple(arguments.deviation),
        white=arguments.range,
        bgr=arguments.bgr,
        output_name=arguments.output_name,
        values=arguments.values,
    )
