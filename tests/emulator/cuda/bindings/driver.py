"""`cuda.bindings.driver`: each call returns a tuple that starts with its status, and raises nothing."""

import functools
from enum import IntEnum
from pathlib import Path

from emulated_gpu import GPU, ILLEGAL_ADDRESS, CudaFailure, Graph, atomic, setting, violation


class CUresult(IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_ILLEGAL_STATE = 401
    CUDA_ERROR_ILLEGAL_ADDRESS = 700
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901
    CUDA_ERROR_STREAM_CAPTURE_UNJOINED = 904


class CUstreamCaptureMode(IntEnum):
    CU_STREAM_CAPTURE_MODE_GLOBAL = 0
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1
    CU_STREAM_CAPTURE_MODE_RELAXED = 2


def _call(values):
    def decorate(function):
        @atomic
        @functools.wraps(function)
        def with_status(*arguments):
            try:
                status, value = CUresult.CUDA_SUCCESS, function(*arguments)
            except CudaFailure as failure:
                name = "illegal address" if str(failure) == ILLEGAL_ADDRESS else str(failure)
                status, value = CUresult["CUDA_ERROR_" + name.upper().replace(" ", "_")], None
            return (status, value) if values else (status,)

        return with_status

    return decorate


@_call(values=0)
def cuInit(flags):
    assert flags == 0


@_call(values=0)
def cuStreamBeginCapture(stream, mode):
    if mode is not CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL:
        raise violation("A global capture forbids other threads to wait, and a relaxed one hides mistakes")
    GPU.begin_capture(GPU.stream(stream))


@_call(values=1)
def cuStreamEndCapture(stream):
    nodes = GPU.end_capture(GPU.stream(stream))
    GPU.created("graph")
    return nodes


@_call(values=1)
def cuGraphInstantiate(nodes, flags):
    GPU.enter_unsafe("Instantiating a graph")
    GPU.created("graph")
    return Graph(nodes)


@_call(values=0)
def cuGraphDestroy(nodes):
    GPU.destroyed("graph", frees_memory=False)


@_call(values=0)
def cuGraphExecDestroy(graph):
    graph.is_destroyed = True
    GPU.destroyed("graph")


@_call(values=0)
def cuGraphLaunch(graph, stream):
    if graph.is_destroyed:
        raise violation("A graph is launched after it was destroyed")
    GPU.enqueue(GPU.stream(stream), graph.run)
    if (path := setting("fatal_file")) and Path(path).exists():
        GPU.fatal_error = ILLEGAL_ADDRESS  # As on a real GPU, only a later call reports it.
