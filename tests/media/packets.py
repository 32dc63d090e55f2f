"""Encodes pictures as the packets of a camera that sends video."""

import os
from fractions import Fraction
from functools import cache

import av
import numpy as np

os.environ["SVT_LOG"] = "0"

FRAMES, KEY_INTERVAL = 24, 12
# With its usual blocks, as wide as these pictures, x265 now and then writes a wrong stream.
X265 = f"keyint={KEY_INTERVAL}:scenecut=0:log-level=none:pools=none:ctu=32"
# The format that a message names, the encoder, and its options.
STREAMS = {
    "h264": ("h264", "libx264", {"bf": "0", "sc_threshold": "0"}),
    "h264 with B-frames": ("libx264", "libx264", {"x264-params": "b-adapt=0:bframes=3:scenecut=0:cqm=jvt"}),
    "h264 with open groups": ("h264", "libx264", {"x264-params": "b-adapt=0:bframes=4:scenecut=0:open-gop=1"}),
    "h264 interlaced": ("H.264", "libx264", {"x264-params": "bframes=0:scenecut=0:interlaced=1:slices=2"}),
    "h265": ("h265", "libx265", {"x265-params": f"{X265}:bframes=0"}),
    "h265 with B-frames": ("hevc;yuv420p;bgr8;rgb8", "libx265", {"x265-params": f"{X265}:bframes=3:b-adapt=0"}),
    "av1": ("av1", "libsvtav1", {"preset": "11", "svtav1-params": "pred-struct=1:lp=1"}),
    "av1 with hidden frames": ("libaom-av1", "libsvtav1", {"preset": "11", "svtav1-params": "lp=1"}),
}
_SCENE = np.kron(np.random.default_rng(0).integers(0, 256, (4, 40, 3), np.uint8), np.ones((16, 16, 1), np.uint8))


def panned(index):
    """Each depends on the one before, and differs from every other."""
    return _SCENE[:, 6 * index : 6 * index + 64].copy()


def repeatable(options):
    """With its threads and its vector code, x264 gives other bytes on every run."""
    return options | {"x264-params": "threads=1:asm=0:" + options.get("x264-params", "")}


def leave_real_time():
    """Run by root, SVT-AV1 gives this process the highest priority, with which its children's waits spin forever."""
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def encode(pictures, encoder="libx264", options=()):
    """Each packet's picture's index and its bytes, in the order of sending."""
    context = av.CodecContext.create(encoder, "w")
    context.height, context.width = pictures[0].shape[:2]
    context.pix_fmt, context.time_base, context.thread_count = "yuv420p", Fraction(1, 10), 1
    context.options = repeatable({"g": str(KEY_INTERVAL), **dict(options)})
    packets = []
    for index, picture in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format="yuv420p")
        frame.pts = index
        packets += context.encode(frame)
    leave_real_time()
    return [(packet.pts, bytes(packet)) for packet in [*packets, *context.encode(None)]]


@cache
def packets_of(stream):
    """Of `FRAMES` panned pictures."""
    return encode([panned(index) for index in range(FRAMES)], *STREAMS[stream][1:])
