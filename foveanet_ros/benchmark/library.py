"""Subjects that run on the product's own runtime."""

import copy
import time
from collections.abc import Collection
from contextlib import closing
from importlib.metadata import version

import cv2
import numpy as np

from foveanet_ros.benchmark.camera_messages import camera_messages
from foveanet_ros.benchmark.meters import during, percentiles, time_frames, time_peer
from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.frame import Pixels
from foveanet_ros.media.bags.message import make
from foveanet_ros.media.codecs.decoder import Picture
from foveanet_ros.media.codecs.messages import PacketDecoder
from foveanet_ros.result import Output
from foveanet_ros.runtime.plan import Plan
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.stream import Stream


def describe(order: Order, case: Case) -> Row:
    with Segmenter(order.settings) as segmenter:
        found = {"backend": segmenter.backend, "precision": segmenter.runtime.precision}
    if found["backend"] == "cpu":
        return found | {"runtime": f"OpenVINO {version('openvino')}"}
    from foveanet_ros.runtime.tensorrt.device import open_device

    return found | {"runtime": str(open_device().platform)}


def prepare(order: Order, case: Case) -> Row:
    """Builds what is not cached, so that no later figure includes a build."""
    start = time.perf_counter()
    with Segmenter(order.settings) as segmenter:
        segmenter.prepare(case.width, case.height)
    return {"prepare_seconds": time.perf_counter() - start}


def api(order: Order, case: Case) -> Row:
    frames, outputs = order.frames(case), [case.output]
    with Segmenter(order.settings_for(case)) as segmenter, closing(segmenter.stream()) as stream:
        first = stream.segment(frames[0], outputs).best_mask
        first_mask_seconds = time.time() - order.launched
        np.save(order.reference_file(case), first)
        row = time_stream(order, case, stream, outputs)
        profiles = [stream.profile(frame, outputs) for frame in during(order.seconds / 2, frames)]
    return row | {
        "first_mask_seconds": first_mask_seconds,
        "stages": {stage: percentiles([profile[stage] for profile in profiles]) for stage in profiles[0]},
        "engines": percentiles([sum(profile.values()) for profile in profiles]),
    }


def time_stream(order: Order, case: Case, stream: Stream, outputs: Collection[Output] | None = None) -> Row:
    """From a frame, or from a video's packet, to its result."""
    if order.encoding == "rgb8":
        return time_frames(order, lambda frame: stream.segment(frame, outputs), order.frames(case))
    decoder = PacketDecoder[None]()

    def segment(message: object) -> None:
        (picture,) = decoder.decode(message, None)
        assert isinstance(picture, Picture)
        stream.segment(picture.frame(), outputs)

    return time_frames(order, segment, camera_messages(order, case, make))


def usual_node(order: Order, case: Case) -> Row:
    """How a segmentation node is usually written. In accurate mode it runs only the coarse branch."""
    with Segmenter(order.settings_for(case)) as segmenter:
        layout = segmenter.layout(case.width, case.height)
        plan = _one_engine(segmenter.plan(layout, segmenter.settings.mode))
        scores_name = plan.steps[0].outputs[0]
        requests = (frozenset({scores_name}),)
        mean, deviation = np.array([segmenter.manifest.mean, segmenter.manifest.deviation], np.float32)
        width, height = layout.content_width, layout.content_height

        def segment(frame: Pixels) -> object:
            image = (cv2.resize(frame, (width, height)).astype(np.float32) / 255 - mean) / deviation
            program.inputs["frame"][0, :, :height, :width] = image.transpose(2, 0, 1)
            (arrays,) = program.run(requests)
            scores = arrays[scores_name][0].astype(np.float32, copy=False)
            if scores.shape[1] < layout.height:
                scores = np.stack([cv2.resize(plane, (layout.width, layout.height)) for plane in scores])
            mask = scores[:, :height, :width].argmax(0).astype(np.uint8)
            return cv2.resize(mask, (case.width, case.height), interpolation=cv2.INTER_NEAREST)

        with closing(segmenter.runtime.program(plan, {})) as program:
            program.load(requests)
            classes = segmenter.manifest.classes
            return time_peer(order, case, segment, unknown=range(len(segmenter.manifest.network_classes), len(classes)))


def _one_engine(plan: Plan) -> Plan:
    """Only the network that parses the whole frame, with its input coming from the host."""
    step = next(step for step in plan.steps if step.graph in ("coarse", "enet", "network"))
    alone = copy.copy(plan)
    alone.steps = [step._replace(inputs=("frame",))]
    alone.stages = {alone.steps[0]: plan.stages[step]}
    alone.tensors = plan.tensors | {"frame": plan.tensors[step.inputs[0]]}
    return alone
