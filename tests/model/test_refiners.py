"""The shipped refiners, on scenes that are built to need them or to break them."""

import pytest
import torch

from foveanet_ros.layout import Layout
from foveanet_ros.manifest import model_folder
from foveanet_ros.model import pixels
from foveanet_ros.model.eager import EagerPipeline
from foveanet_ros.model.network import FoveaNet
from foveanet_ros.model.refiners import ThinClassGuard
from foveanet_ros.sample import Label, render


@pytest.fixture(scope="module")
def network():
    return FoveaNet.load(model_folder(None)).requires_grad_(False)


def test_a_broken_near_vehicle_comes_out_whole_and_a_far_pedestrian_survives(network):
    scores, image = torch.zeros(1, 11, 180, 240), torch.zeros(1, 3, 360, 480)
    features, heat = torch.zeros(1, 192, 45, 60), torch.full((1, 1, 45, 60), 0.3)

    shot = render(30, 480, 360)  # For the features that such things really have.
    seen = EagerPipeline(network, Layout.fit(480, 360, [(480, 360)]), "accurate").tensors(
        torch.from_numpy(shot.image), ["features"]
    )
    looks = {label: seen["features"][0][:, shot.labels[4::8, 4::8] == label].mean(1) for label in Label}

    def paint(label, left, top, right, bottom, colour, far):
        planes = (
            (scores, 2, 3 * torch.eye(11)[label]),
            (image, 1, colour),
            (heat, 8, [far]),
            (features, 8, looks[label]),
        )
        for plane, stride, value in planes:
            rows, columns = slice(top // stride, bottom // stride), slice(left // stride, right // stride)
            plane[0, :, rows, columns] = torch.as_tensor(value)[:, None, None]

    paint(Label.BUILDING, 0, 0, 480, 360, [0.2, 0.1, 0.0], 0.3)
    paint(Label.VEHICLE, 24, 96, 264, 312, [1.5, -1.5, -1.5], 0.05)
    paint(Label.PEDESTRIAN, 280, 160, 288, 184, [-1.0, -1.0, -0.5], 2.0)
    vehicle, piece, pedestrian = (
        (slice(50, 154), slice(14, 130)),
        (slice(70, 130), slice(80, 110)),
        (slice(81, 91), 142),
    )
    scores[0, Label.BUILDING][piece] = 3.5
    boxes = torch.zeros(1, 32, 6)
    boxes[0, :2, :5] = torch.tensor([[3, 12, 33, 39, 0.8], [35, 20, 36, 23, 0.5]])

    assert (scores[0].argmax(0)[piece] == Label.BUILDING).all()
    refined = network.refiners.perspective(scores, image, torch.ones_like(heat), features, heat, boxes)[0].argmax(0)
    assert (refined[vehicle] == Label.VEHICLE).all()
    assert (refined[pedestrian] == Label.PEDESTRIAN).all()


@pytest.mark.parametrize("seed", range(5))
def test_smoothing_cannot_hand_a_thin_class_to_its_rival(seed):
    torch.manual_seed(seed)
    logits, change = 4 * torch.randn(2, 1, 3, 20, 20)
    logits[:, 2] = -50
    sheltered = ThinClassGuard([False, True, False])(logits, change)
    was_thin = logits.argmax(1) == 1
    assert ((logits + change).argmax(1)[was_thin] == 0).any()
    assert ((logits + sheltered).argmax(1)[was_thin] == 1).all()
    assert torch.equal(sheltered[:, [0, 2]], change[:, [0, 2]])


LAYOUT = Layout.fit(240, 168, [(240, 168)])
SPOILERS = {
    "no boxes": lambda t: t["boxes"].zero_(),
    "a box over the edge": lambda t: t["boxes"][0, 0].copy_(torch.tensor([-9, -9, 2, 2, 1, 0])),
    "a box outside": lambda t: t["boxes"][0, 0].copy_(torch.tensor([90, 90, 90, 90, 1, 0])),
    "NaN in boxes": lambda t: t["boxes"][0, :2].fill_(float("nan")),
    "a flat heatmap": lambda t: t["heat"].zero_(),
    "all under the ego mask": lambda t: t["visible"].zero_(),
    "a black frame": lambda t: t["image"].fill_(-2.1),
    "a white frame": lambda t: t["image"].fill_(2.6),
    **{
        f"{value} in {name}": lambda t, name=name, value=value: t[name][0, :, 3:5].fill_(value)
        for name in ("scores", "features", "heat")
        for value in (float("nan"), float("inf"), -65504.0, 9000.0)
    },
}


@pytest.fixture(scope="module")
def tensors(network):
    frame = torch.from_numpy(render(0, 240, 168).image)
    return {mode: EagerPipeline(network, LAYOUT, mode).tensors(frame, ["refined"]) for mode in ("accurate", "fast")}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
@pytest.mark.parametrize("mode", ["accurate", "fast"])
def test_degenerate_inputs_give_a_sane_mask(network, tensors, mode, spoil):
    t = {name: tensor.clone() for name, tensor in (tensors["accurate"] | tensors[mode]).items()}
    spoil(t)
    common = t["scores"], t["image"], t["visible"], t["features"]
    refiners = network.refiners
    refined = (
        refiners.perspective(*common, t["heat"], t["boxes"]) if mode == "accurate" else refiners.hierarchy(*common)
    )
    assert refined.isfinite().all()
    assert (pixels.mask(refined, t["ego"], LAYOUT) == tensors[mode]["refined"]).float().mean() > 0.9
