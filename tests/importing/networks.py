"""One small network, in the forms that the usual exporters write."""

import warnings

import onnx
import torch
import torch.nn.functional as F
from torch import nn

from foveanet_ros.manifest import IMAGENET_DEVIATION, IMAGENET_MEAN
from foveanet_ros.sample import render

NAMES = ["sky", "building", "road", "vegetation"]
STREET_IDS = [0, 1, 3, 5]
WIDTH, HEIGHT = 160, 104  # Not whole superpixels.


def normalise(rgb, mean=IMAGENET_MEAN, deviation=IMAGENET_DEVIATION):
    return (rgb - torch.tensor(mean)[:, None, None]) / torch.tensor(deviation)[:, None, None]


class NearestColour(nn.Module):
    """Logits at stride 4, by how near a pixel is to each class's mean colour on the rendered street."""

    def __init__(self):
        super().__init__()
        shot = render(0, WIDTH, HEIGHT)
        image = normalise(torch.from_numpy(shot.image).permute(2, 0, 1) / 255)
        colours = torch.stack([image[:, shot.labels == class_id].mean(1) for class_id in STREET_IDS])
        self.classify, self.norm = nn.Conv2d(3, len(NAMES), 4, 4), nn.BatchNorm2d(len(NAMES))
        self.classify.weight.data = (8 * colours / 16)[..., None, None].repeat(1, 1, 4, 4)
        self.classify.bias.data = -4 * colours.square().sum(1)

    def forward(self, image):
        return self.norm(self.classify(image))


class Form(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.network, self.function = NearestColour(), function

    def forward(self, x):
        return self.function(self.network, x)


def enlarged(network, image):
    return F.interpolate(network(image), image.shape[2:], mode="bilinear")


def attention(network, image):
    """SegFormer's operators. They add the same to every class, so the mask stays."""
    logits = network(image)
    tokens = F.layer_norm(logits.flatten(2).transpose(1, 2), [len(NAMES)])[:, None]
    mixed = F.gelu(F.scaled_dot_product_attention(tokens, tokens[:, :, ::64], tokens[:, :, ::64]))
    return logits + mixed.mean(3).reshape(logits.shape[0], 1, *logits.shape[2:])


def from_symmetric(x):
    """From the input of PaddleSeg and TAO, which runs from -1 to 1."""
    return normalise(x / 2 + 0.5)


def from_bgr_bytes(x):
    return normalise(x.permute(0, 3, 1, 2).float().flip(1) / 255)


def remapped_ids(network, x):
    """No logits can be found behind these ids."""
    ids = enlarged(lambda image: network(image).flip(1), from_bgr_bytes(x)).argmax(1)
    return (len(NAMES) - 1 - ids).byte()


NCHW = torch.zeros(1, 3, HEIGHT, WIDTH)
ANY_SIZE = {"input": {0: "batch", 2: "height", 3: "width"}}
SYMMETRIC = ["--mean", "0.5", "--deviation", "0.5"]
# The function, its example input, the exporter's options, and those of `foveanet import`.
FORMS = {
    "torchscript": (
        lambda network, x: (enlarged(network, x), network(x)),
        NCHW,
        {"output_names": ["out", "aux"], "opset_version": 11, "keep_initializers_as_inputs": True},
        ["--output-name", "out"],
    ),
    "dynamo": (attention, NCHW, {"dynamo": True, "opset_version": 20}, []),
    "mmsegmentation": (
        lambda network, x: enlarged(network, x).softmax(1).argmax(1, keepdim=True),
        NCHW,
        {"opset_version": 11},
        ["--mean", "123.675", "116.28", "103.53", "--deviation", "58.395", "57.12", "57.375"],
    ),
    "paddleseg": (
        lambda network, x: enlarged(network, from_symmetric(x)).argmax(1).int(),
        NCHW,
        {"dynamic_axes": ANY_SIZE, "opset_version": 13},
        [*SYMMETRIC, "--size", f"{WIDTH}x{HEIGHT}"],
    ),
    "segformer": (
        attention,
        NCHW,
        {"dynamic_axes": {"input": ANY_SIZE["input"] | {1: "num_channels"}}, "opset_version": 14},
        [],
    ),
    "tao": (
        lambda network, x: enlarged(network, from_symmetric(x)).permute(0, 2, 3, 1).softmax(3),
        NCHW,
        {"dynamic_axes": {"input": {0: "batch"}}, "opset_version": 12},
        SYMMETRIC,
    ),
    "bgr_bytes_to_ids": (remapped_ids, torch.zeros(1, HEIGHT, WIDTH, 3, dtype=torch.uint8), {}, ["--bgr"]),
    "odd_size_probabilities": (
        lambda network, x: enlarged(network, F.pad(x, (0, 3, 0, 3), "replicate"))[..., :-3, :-3].softmax(1) * 1.0001,
        torch.zeros(1, 3, HEIGHT + 1, WIDTH + 1),
        {},
        ["--values", "probabilities"],
    ),
}


def export(path, function, example=NCHW, **options):
    options = {"dynamo": False, "opset_version": 17, "input_names": ["input"], "verbose": False} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Form(function).eval(), (example,), path, **options)
    return path


def from_text(path, signature, body, opset=17):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "mmdeploy" : 1]>'
    onnx.save(onnx.parser.parse_model(f"{header} network {signature} {{ {body} }}"), path)
    return path


@torch.no_grad()
def own_mask(picture):
    image = normalise(torch.from_numpy(picture).permute(2, 0, 1)[None] / 255)
    return enlarged(NearestColour().eval(), image).argmax(1)[0].numpy()
