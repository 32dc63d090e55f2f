"""The real DINOv2, which `foveanet download` fetches."""

import pytest
import timm
import torch
from safetensors.torch import load_file

from foveanet_ros.layout import Layout
from foveanet_ros.manifest import Manifest, model_folder
from foveanet_ros.model import pixels
from foveanet_ros.model.context import DINOV2, TAPS, Transformer, add_to_scores
from foveanet_ros.model.layers import resize
from foveanet_ros.sample import render

MANIFEST = Manifest.load(model_folder(None))
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def image():
    frame = torch.from_numpy(render(20, 384, 288).image)[None]
    return pixels.prepare(frame, MANIFEST, Layout.fit(384, 288, [(384, 288)]))


def test_the_tokens_are_timms_but_for_how_positions_are_resampled(image):
    reference = timm.create_model("vit_small_patch14_reg4_dinov2", dynamic_img_size=True).eval()
    reference.load_state_dict(load_file(DINOV2.fetch()))
    expected = reference.forward_intermediates(resize(image, (168, 224)), TAPS, norm=True, intermediates_only=True)
    tokens = Transformer(DINOV2.fetch()).eval()(image)
    assert torch.cosine_similarity(tokens, torch.cat(expected, 1)).mean() > 0.95


def test_no_step_of_the_transformer_nears_the_limit_of_fp16(image):
    transformer, largest = Transformer(DINOV2.fetch()).eval(), []

    def watch(module, inputs, output):
        largest.append(output.abs().max())
        if isinstance(module, torch.nn.LayerNorm):
            largest.append(inputs[0].square().sum(-1).max())

    def watch_attention(module, inputs, output):
        queries, keys, _ = output.reshape(-1, 3, 6, 64).permute(1, 2, 0, 3)
        largest.append((queries @ keys.mT).abs().max())

    for name, module in transformer.named_modules():
        module.register_forward_hook(watch_attention if name.endswith("qkv") else watch)
    for picture in (image, torch.full_like(image, 2.6), torch.full_like(image, -2.1)):
        transformer(picture)
    assert max(largest) < torch.finfo(torch.float16).max / 2


def test_the_branch_overrules_a_broad_class_but_not_a_thin_one():
    building, pole, fence = (torch.eye(12)[label].view(1, 12, 1, 1) for label in (1, 2, 7))
    scores = 2 * torch.cat([pole, fence], 3)[:, :11]
    assert add_to_scores(scores, 8 * building, MANIFEST).argmax(1).flatten().tolist() == [2, 1]


def test_an_overflow_leaves_the_fcns_classes():
    scores = 3 * torch.randn(1, 11, 12, 12, generator=torch.Generator().manual_seed(0))
    assert torch.equal(
        add_to_scores(scores, torch.full((1, 12, 4, 4), torch.nan), MANIFEST).argmax(1), scores.argmax(1)
    )
