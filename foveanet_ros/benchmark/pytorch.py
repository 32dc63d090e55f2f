"""The strongest peer: the same modules in PyTorch, tuned as far as PyTorch goes without a compiler."""

import math
import os
from collections.abc import Callable, Iterator
from itertools import cycle, pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from foveanet_ros.benchmark.meters import time_peer
from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.fovea_tracker import LOOK_PERIOD
from foveanet_ros.frame import Pixels, copy
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import model_folder
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.runtime.processor import processor
from foveanet_ros.timeline import USUAL_PERIOD


def pipeline(order: Order, case: Case) -> Row:
    settings, on_gpu = order.settings_for(case), order.settings.backend == "tensorrt"
    number_type = torch.float32
    if settings.precision != "fp32" and (on_gpu or processor().has_bf16):
        number_type = torch.float16 if on_gpu else torch.bfloat16
    network = FoveaNet.load(model_folder(settings.model))
    _fold_batch_norms(network)
    layout = Layout.fit(case.width, case.height, network.manifest.working_sizes)
    module = EagerPipeline(network, layout, settings.mode, settings.refine, number_type).eval()
    module.to(device="cuda" if on_gpu else "cpu", memory_format=torch.channels_last)  # type: ignore[call-overload]
    with torch.no_grad():
        row = time_peer(order, case, _Replay(module, case) if on_gpu else _eagerly(module))
    for shared in ("peak_memory_mb", "gpu_memory_mb"):  # The process still holds what earlier cases left.
        row.pop(shared, None)
    manner = "one CUDA graph" if on_gpu else f"eager, threads: {torch.get_num_threads()}"
    return row | {"note": f"PyTorch {torch.__version__}, {number_type}, {manner}"}


def _looks() -> Iterator[bool]:
    """Whether each frame runs PEN: as often as in a stream of ours."""
    return cycle([True] + [False] * math.floor(LOOK_PERIOD / USUAL_PERIOD))


def _eagerly(module: nn.Module) -> Callable[[Pixels], Pixels]:
    if "OMP_NUM_THREADS" not in os.environ:  # As many threads as OpenVINO takes.
        torch.set_num_threads(len(os.sched_getaffinity(0)))
    looks = _looks()
    return lambda frame: module(torch.from_numpy(frame), next(looks)).numpy()


class _Replay:
    """One CUDA graph a frame, between two copies from and to pinned memory."""

    def __init__(self, module: nn.Module, case: Case) -> None:
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
        self._module = module  # A graph does not keep its weights alive.
        self._graphs, self._looks = {True: torch.cuda.CUDAGraph(), False: torch.cuda.CUDAGraph()}, _looks()
        self._host_frame = torch.zeros(case.height, case.width, 3, dtype=torch.uint8, pin_memory=True)
        self._host_mask = torch.zeros(case.height, case.width, dtype=torch.uint8, pin_memory=True)
        self._frame, stream = self._host_frame.cuda(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):  # cuDNN picks its kernels now, which it cannot do in a capture.
                module(self._frame)
        torch.cuda.synchronize()
        self._masks = {}
        for looks, graph in self._graphs.items():
            with torch.cuda.graph(graph, stream=stream):
                self._masks[looks] = module(self._frame, looks)

    def __call__(self, frame: Pixels) -> Pixels:
        copy(frame, self._host_frame.numpy())
        self._frame.copy_(self._host_frame, non_blocking=True)
        self._graphs[looks := next(self._looks)].replay()
        self._host_mask.copy_(self._masks[looks])  # Waits for the graph.
        return copy(self._host_mask.numpy())


def _fold_batch_norms(network: nn.Module) -> None:
    """Into the convolution that is declared just before each, as the exported graphs have them."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d | nn.ConvTranspose2d) and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm, isinstance(conv, nn.ConvTranspose2d)))
                setattr(parent, norm_name, nn.Identity())
