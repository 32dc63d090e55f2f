import torch

from foveanet_ros.model.adapter import Adapter


def inputs(spread=1.0):
    torch.manual_seed(0)
    return (
        torch.randn(1, 3, 24, 32),
        torch.randn(1, 3, 48, 64),
        torch.ones(1, 1, 6, 8),
        spread * torch.randn(1, 8, 6, 8),
    )


@torch.no_grad()
def test_a_new_adapter_changes_no_class():
    scores, *rest = inputs()
    adapted = Adapter(3, 1, 8).eval()(scores, *rest)
    assert torch.equal(adapted[:, :3], scores) and torch.equal(adapted.argmax(1), scores.argmax(1))


@torch.no_grad()
def test_corrections_fade_on_frames_unlike_the_users():
    adapter = Adapter(3, 1, 8).eval()
    adapter.familiarity.whiten.weight.copy_(torch.eye(8)[..., None, None])
    adapter.familiarity.whiten.bias.zero_()
    adapter.classify.bias[-4:] = 20
    assert (adapter(*inputs()).argmax(1) == 3).all()
    assert torch.equal(adapter(*inputs(spread=3)).argmax(1), inputs()[0].argmax(1))
