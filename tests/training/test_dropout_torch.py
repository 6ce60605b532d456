"""Dropout inside an autograd node, on PyTorch's own stream."""

import pytest
import torch
from torch.nn import functional as F

import sot
from sot._frameworks.torch import masks
from tests.support.compare import assert_same
from tests.support.drivers import attempt

VISIBLE = torch.arange(6)[:, None] > torch.arange(6) % 3


def attend(x, y, *args, **kwargs):
    return F.scaled_dot_product_attention(x, y, y * 2, *args, dropout_p=0.3, **kwargs)


#: A key starts with the name in `DERIVATIVES` that the case covers.
DROPS = {
    "drawing_dropout": lambda x, y: F.dropout(x * y, 0.1) + F.dropout(y, 0.7),
    "drawing_dropout transposed": lambda x, y: F.dropout(x.transpose(0, 3), 0.4),
    "drawing_dropout constant": lambda x, y: x.sin() * F.dropout(y.detach() + 1),
    "drawing_dropout keywords": lambda x, y: torch.dropout(input=x, p=0.25, train=True),
    "drawing_feature_dropout": lambda x, y: F.dropout2d(x * y, 0.4),
    "drawing_attention": lambda x, y: attend(x, y, is_causal=True),
    "drawing_attention masked": lambda x, y: attend(x, y, VISIBLE, scale=0.5),
    "drawing_attention grouped": lambda x, y: attend(x, y[:, :2], enable_gqa=True),
}


def run(f, use, dtype=torch.float32, batch=2):
    """Give what a caller can see, with the state of the stream."""
    torch.manual_seed(1)
    leaves = [torch.randn(batch, 4, 6, 5, dtype=dtype).requires_grad_() for _ in range(2)]
    result = attempt(f, *leaves)
    used = str(result) if isinstance(result, Exception) else (result, use(result, leaves))
    return result, (used, torch.get_rng_state())


def first_order(result, leaves):
    result.square().sum().backward()
    return [leaf.grad for leaf in leaves], result.stride()


def second_order(result, leaves):
    (slope,) = torch.autograd.grad(result.square().sum(), leaves[0], create_graph=True)
    return first_order(slope, leaves)[0]


def check(case, use, dtype=torch.float32, batches=(2, 2)):
    def f(x, y):
        return case(x, y).clone().clone().clone().clone()

    translated = sot.symbolic_translate(f)
    for batch in batches:
        result, actual = run(translated, use, dtype, batch)
        assert_same(actual, run(f, use, dtype, batch)[1])
    stats = sot.stats(translated)
    assert result.grad_fn.fusion.retired == (use is second_order)
    assert stats.native_ops == stats.ops, sot.explain(translated)


@pytest.mark.parametrize("key", DROPS)
def test_mask_and_gradient_match_eager(key):
    check(DROPS[key], first_order)


@pytest.mark.parametrize(
    "key", ["drawing_dropout", "drawing_dropout transposed", "drawing_attention"]
)
def test_large_masks_match_eager(key):
    check(DROPS[key], first_order, batches=(1100, 1100))


@pytest.mark.parametrize("probability", [1e-9, 0.1, 0.5, 1 - 1e-12])
@pytest.mark.parametrize("earlier", [0, 1, 3, 623, 624, 625])
def test_bulk_draws_continue_the_stream_at_any_word(probability, earlier):
    def draw(fill):
        torch.manual_seed(earlier)
        torch.rand(earlier)
        torch.randn(earlier % 2)
        drawn = [torch.empty(size, dtype=torch.bool) for size in (312 * 14, 4099, 100_000)]
        for mask in drawn:
            fill(mask, probability)
        return drawn, torch.get_rng_state(), torch.randn(3)

    def in_bulk(mask, probability):
        assert masks._fill_in_bulk(mask, probability, torch.default_generator)

    def one_by_one(mask, probability):
        mask.copy_(torch.rand(mask.shape, dtype=torch.float64) < probability)

    assert_same(draw(in_bulk), draw(one_by_one))
    assert_same(draw(masks.fill_mask), draw(torch.Tensor.bernoulli_))


@pytest.mark.parametrize("key", DROPS)
def test_second_order_pass_uses_the_same_mask_and_draws_nothing(key):
    check(DROPS[key], second_order, torch.float64)


def test_bfloat16():
    check(lambda x, y: F.dropout(x, 0.1), first_order, torch.bfloat16)


@pytest.mark.parametrize("key", ["drawing_dropout transposed", "drawing_attention"])
def test_changing_sizes(key):
    check(DROPS[key], first_order, batches=(2, 3, 5, 7))


def test_a_region_that_fails_takes_its_draws_back():
    def f(x, y):
        hidden = F.dropout(x * y, 0.5)[:, rows]
        return F.dropout(hidden.amax(1), 0.5) * scale * 2

    translated = sot.symbolic_translate(f)
    rows, scale = torch.tensor([0, 3]), torch.ones(())
    for _ in range(2):
        result, _ = run(translated, first_order)
    assert hasattr(result.grad_fn, "fusion")
    # Eager draws only the first mask before it raises.
    rows[1] = 4
    assert_same(run(translated, first_order)[1], run(f, first_order)[1])


@pytest.mark.parametrize("rate", [1.0, 1.5])
def test_other_rates_stay_with_pytorch(rate):
    def f(x, y):
        return torch.dropout((x * y + 1).sin() * 2, rate, True)

    translated = sot.symbolic_translate(f)
    for _ in range(3):
        assert_same(run(translated, first_order)[1], run(f, first_order)[1])
