import pytest
import torch

from foveanet_ros.model.decision import Decision
from foveanet_ros.model.layers import resize


def random_case(seed, classes):
    torch.manual_seed(seed)
    given, wanted = torch.randint(1, 12, (2,)).tolist(), torch.randint(1, 40, (2,)).tolist()
    return 4 * torch.randn(1, classes, *given), wanted


@pytest.mark.parametrize("seed", range(10))
def test_it_is_the_best_class_and_its_lead_over_the_second(seed):
    scores, _ = random_case(seed, classes=2 + seed)
    values, ids = scores.topk(2, 1)
    best, margin = Decision.of(scores)
    assert torch.equal(best.long(), ids[:, :1])
    torch.testing.assert_close(margin, values[:, :1] - values[:, 1:])


@pytest.mark.parametrize("seed", range(10))
def test_between_two_classes_resizing_it_equals_resizing_the_scores(seed):
    scores, size = random_case(seed, classes=2)
    found, expected = Decision.of(scores).resized(*size), Decision.of(resize(scores, size))
    assert torch.equal(found.best, expected.best)
    torch.testing.assert_close(found.margin, expected.margin, atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(10))
def test_resizing_invents_no_class(seed):
    scores, size = random_case(seed, classes=30)
    decision = Decision.of(scores)
    assert torch.isin(decision.resized(*size).best, decision.best).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_challenger_counts_as_one_more_class(seed):
    scores, _ = random_case(seed, classes=4)
    found = Decision.of(scores[:, :3]).challenged(3, scores[:, 3:] - scores[:, :3].amax(1, keepdim=True))
    torch.testing.assert_close(tuple(found), tuple(Decision.of(scores)))
