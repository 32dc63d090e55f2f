"""The usual refiner: pydensecrf, on as many pixels and classes as ours refine."""

import cv2
import numpy as np
from pydensecrf.densecrf import DenseCRF2D

from foveanet_ros.benchmark.meters import time_frames
from foveanet_ros.benchmark.order import Case, Order, Row
from foveanet_ros.frame import Pixels
from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest, model_folder

STEPS = 5


def refine(order: Order, case: Case) -> Row:
    """Its time depends on the picture but not on the class scores, so they are random."""
    manifest = Manifest.load(model_folder(order.settings.model))
    layout, classes = Layout.fit(case.width, case.height, manifest.working_sizes), len(manifest.classes)
    width, height = layout.content_width, layout.content_height
    energies = 5 * np.random.default_rng(0).random((classes, width * height), np.float32)

    def run(image: Pixels) -> object:
        crf = DenseCRF2D(width, height, classes)
        crf.setUnaryEnergy(energies)
        crf.addPairwiseGaussian(sxy=3, compat=3)
        crf.addPairwiseBilateral(sxy=50, srgb=5, rgbim=image, compat=4)
        return np.argmax(crf.inference(STEPS), 0)

    images = [np.asarray(cv2.resize(frame, (width, height)), np.uint8) for frame in order.frames(case)]
    return time_frames(order, run, images) | {"note": f"{STEPS} steps at the working size"}
