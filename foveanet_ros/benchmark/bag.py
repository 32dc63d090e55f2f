"""Times what `foveanet segment` does with a bag: reading, segmenting and writing, all overlapped."""

import os
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from foveanet_ros.batch.folder import OutputFolder
from foveanet_ros.batch.job import Request
from foveanet_ros.batch.plan import plan
from foveanet_ros.batch.progress import Progress
from foveanet_ros.batch.runner import JobRunner
from foveanet_ros.benchmark.camera_messages import TYPES, camera_messages
from foveanet_ros.benchmark.library import time_stream
from foveanet_ros.benchmark.meters import FEWEST_FRAMES, Usage, percentiles
from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.errors import FoveaNetError
from foveanet_ros.media.bags.message import make, message_types
from foveanet_ros.message_fields import header_message
from foveanet_ros.observation import SECOND
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.timeline import USUAL_PERIOD

LARGEST_BAG = 600e6  # Bytes.


class _Clock(Progress):
    """Starts with the first mask, which leaves out loading the engines."""

    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def advance(self, frames: int = 1) -> None:
        if not self.times:
            self.usage = Usage(os.getpid())
        self.times.append(time.perf_counter())


def segment(order: Order, case: Case) -> Row:
    request, clock = Request(order.settings_for(case)), _Clock()
    with Segmenter(request.settings) as segmenter, tempfile.TemporaryDirectory(dir=order.folder) as scratch:
        # A bag holds the API's default outputs: the fovea and both masks.
        with closing(segmenter.stream()) as stream:
            api_rate = time_stream(order, case, stream)["frames_per_second"]
        count = 1 + max(FEWEST_FRAMES, int(min(order.seconds * api_rate, LARGEST_BAG / (3 * case.width * case.height))))
        _record(Path(scratch, "drive"), order, case, count)
        output = OutputFolder(Path(scratch, "results"), request)
        with output.locked():
            JobRunner(segmenter, request, output, clock).run(plan([Path(scratch, "drive")], output))
            (outcome,) = clock.outcomes.values()
            if outcome.problems:
                raise FoveaNetError(outcome.problems[0])
            row = percentiles(np.diff(clock.times).tolist()) | clock.usage.read(order, outcome.frames - 1)
            return row | {"api_frames_per_second": api_rate}


def _record(folder: Path, order: Order, case: Case, count: int) -> None:
    """Uncompressed MCAP, as `ros2 bag record` writes it."""
    kind, messages = TYPES[order.encoding], camera_messages(order, case, make)
    with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        connection = bag.add_connection("/camera/image_raw", kind, typestore=message_types())
        for index, message in enumerate(islice(cycle(messages), count)):
            stamp = round(index * USUAL_PERIOD * SECOND)
            message.header = header_message(stamp, "camera", make)
            bag.write(connection, stamp, message_types().serialize_cdr(message, kind))
