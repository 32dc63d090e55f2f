"""The real node and the real segmenter, with the troubles of a GPU added on demand.

The JSON file named by $RIG is read at each step:
    slow        seconds added to a frame, by mode
    hold        true keeps a frame waiting between its raw mask and its refined one
    building    the width of frames whose engines are being built
    fault       "gpu" or "memory", raised for each frame
    trace       true prints what each frame is asked for, and each graph that is loaded
"""

import dataclasses
import json
import os
import sys
import threading
import time
from pathlib import Path

from foveanet_ros import Segmenter, Stream
from foveanet_ros.errors import BackendError
from foveanet_ros.node.main import main
from foveanet_ros.runtime.cpu import CpuProgram

FAULTS = {"gpu": BackendError("The GPU reported an illegal address."), "memory": MemoryError()}
prepare, close, segment = Segmenter.prepare, Segmenter.close, Stream.segment
load = CpuProgram._load
closed = threading.Event()


def rig(trouble):
    return json.loads(Path(os.environ["RIG"]).read_text()).get(trouble)


def rigged_prepare(self, width, height, settings):
    if rig("building") == width:
        print("building", flush=True)
    while rig("building") == width:
        if closed.wait(0.02):
            raise BackendError("The build was ended.")
    prepare(self, width, height, settings)


def rigged_close(self):
    closed.set()
    close(self)


def rigged_segment(self, frame, outputs, *, mode, on_mask, **options):
    def hold_after(result):
        on_mask(result)
        while rig("hold"):
            time.sleep(0.02)

    if rig("trace"):
        print("asked for", *sorted(output.value for output in outputs), flush=True)
    result = segment(self, frame, outputs, mode=mode, on_mask=on_mask and hold_after, **options)
    if fault := rig("fault"):
        raise FAULTS[fault]
    delay = (rig("slow") or {}).get(mode, 0)
    time.sleep(delay)
    return dataclasses.replace(result, seconds=result.seconds + delay)


def rigged_load(self, step, compiled):
    if rig("trace"):
        print("loading", step.graph, flush=True)
    load(self, step, compiled)


if __name__ == "__main__":
    Segmenter.prepare, Segmenter.close, Stream.segment = rigged_prepare, rigged_close, rigged_segment
    CpuProgram._load = rigged_load
    sys.exit(main())
