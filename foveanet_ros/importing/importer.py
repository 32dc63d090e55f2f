"""From a user's ONNX file to a model folder: read, probe, wrap, write, and check."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx

from foveanet_ros.errors import BackendError, ModelError
from foveanet_ros.export.tracing import trace_modes
from foveanet_ros.frame import Pixels
from foveanet_ros.importing import adapter, plausibility
from foveanet_ros.importing.input_format import InputFormat, Normalisation
from foveanet_ros.importing.network_file import choose_output, load_network, with_outputs
from foveanet_ros.importing.operators import check_operators, to_opset_17
from foveanet_ros.importing.options import ImportOptions
from foveanet_ros.importing.output_format import OutputFormat, earliest_logits, finishing_chain
from foveanet_ros.importing.probe import Probe
from foveanet_ros.manifest import Manifest
from foveanet_ros.model import generic
from foveanet_ros.result import Output
from foveanet_ros.runtime.simplify import simplify
from foveanet_ros.sample import render
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.settings import Settings
from foveanet_ros.storage.checksums import checksum, checksums_of

# For a network of any size. They are multiples of 32, which an encoder can halve five times.
DYNAMIC_SIZES = ((960, 736), (1152, 672), (1216, 608), (1536, 480), (736, 960))
MIN_AGREEMENT = 0.97  # With the network on its own.


@dataclass(frozen=True)
class Findings:
    """What the import read from the file, for the user to check."""

    input: InputFormat
    normalisation: Normalisation
    output: OutputFormat
    stride: int
    doubt: str  # About the normalisation, if there is one.


def import_network(path: Path, options: ImportOptions, folder: Path) -> Findings:
    """Writes the model into the empty `folder`."""
    original = load_network(path)
    output_name = choose_output(original, options.output_name)
    given = InputFormat.read(original.graph, options.layout, options.size)
    normalisation = _normalisation(options, given)
    network = to_opset_17(with_outputs(original, [output_name]))
    check_operators(network)

    size, classes = given.size or DYNAMIC_SIZES[0], len(options.classes)
    street = render(0, *size)
    probe = Probe(original, given, size, finishing_chain(original, output_name))
    arrays = probe.run(street.image, normalisation)
    if not np.isfinite(arrays[output_name]).all():
        raise ModelError(f"The network gives NaN or infinity with {normalisation}. Check those, and its weights.")
    final = OutputFormat.read(output_name, arrays[output_name], classes, given.channels_last, options.values)
    still_there = {name for node in network.graph.node for name in node.output}
    kept = {name: array for name, array in arrays.items() if name in still_there or name == output_name}
    output = final if options.values else earliest_logits(kept, final, classes, given.channels_last)

    onnx.save(adapter.adapt(network, given, normalisation, output, size, classes), folder / f"{generic.NETWORK}.onnx")
    manifest = Manifest(
        name=options.name or path.stem,
        origin=(f"Imported from {path.name} (SHA-256 {checksum(path)}), with {normalisation}.",),
        terms=options.terms or tuple(entry.value for entry in original.metadata_props if entry.key == "license"),
        classes=options.classes,
        working_sizes=DYNAMIC_SIZES if given.size is None else (adapter.working_size(given.size),),
        architecture=None,
        modes=generic.modes(has_confidence=output.values != "ids"),
    )
    stride = adapter.stride_of(output, size)
    _write_other_graphs(manifest, stride, folder)
    manifest.model_copy(update={"checksums": checksums_of(folder)}).save(folder)

    _check(folder, street.image, final.mask(arrays[output_name], size))
    doubt = plausibility.doubt(probe, given, output, normalisation, options.classes, street)
    return Findings(given, normalisation, output, stride, doubt)


def _normalisation(options: ImportOptions, given: InputFormat) -> Normalisation:
    if not given.takes_bytes:
        return Normalisation.from_options(options.mean, options.deviation, options.white, options.bgr)
    if options.mean or options.deviation or options.white == 1:
        raise ModelError(f"The network takes {given.dtype} pixels as they are. Leave out --mean, --deviation, --range.")
    return Normalisation.from_options((), (), 255, options.bgr)


def _write_other_graphs(manifest: Manifest, stride: int, folder: Path) -> None:
    crf = generic.ColourCRF(manifest)
    for name, graph in trace_modes(crf, partial(generic.graphs, manifest, crf, stride), manifest.modes):
        if name != generic.NETWORK:
            onnx.save(graph, folder / f"{name}.onnx")


def _check(folder: Path, picture: Pixels, expected: Pixels) -> None:
    """The model must give the network's own mask, and take the form that TensorRT gets at each working size."""
    with Segmenter(Settings(model=folder, backend="cpu", precision="fp32", mode="fast")) as segmenter:
        for width, height in segmenter.manifest.working_sizes:
            plan = segmenter.plan(segmenter.layout(width, height), "fast")
            stage = next(stage for step, stage in plan.stages.items() if step.graph == generic.NETWORK)
            try:
                onnx.checker.check_model(simplify(stage.to_onnx(), half=stage.is_network), full_check=True)
            except Exception as error:  # onnx raises many kinds for a graph that it cannot follow.
                raise ModelError(
                    f"The network cannot be prepared for TensorRT at {width}x{height}: {error}. "
                    "Give its size with --size, or export it with a fixed size and float input."
                ) from None
        width, height = segmenter.manifest.working_sizes[0]
        try:
            mask = segmenter.segment(picture[:height, :width], [Output.MASK]).best_mask
        except BackendError as error:
            raise ModelError(f"The network does not run at opset 17. Export it with that. {error}") from None
    if (agreement := _agreement(mask, expected[:height, :width])) < MIN_AGREEMENT:
        raise ModelError(
            f"Once converted, the network gives its own mask on only {agreement:.1%} of pixels. "
            "Export it with opset 17, or check --values."
        )


def _agreement(mask: Pixels, expected: Pixels) -> float:
    """Away from the borders between classes, where enlarging by another rule may differ."""
    square = np.ones((3, 3), np.uint8)
    inside = cv2.erode(expected, square) == cv2.dilate(expected, square)
    return float((mask == expected)[inside].mean()) if inside.any() else 1.0
