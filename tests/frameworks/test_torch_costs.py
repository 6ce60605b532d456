"""Calls that are native because of their layout or their shape."""

import pytest
import torch
from torch.nn import functional as F

import sot
from tests.frameworks.matmuls import TILED
from tests.frameworks.reasons import reasons

BEHIND = "the framework's kernel is faster for these sizes and strides"


def natively(function, *arguments):
    translated = sot.symbolic_translate(function)
    for _ in range(3):
        result = translated(*arguments)
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops > 0, sot.explain(translated)
    return result


@pytest.mark.parametrize(
    "window",
    [(2, 2, 0, 1, False), (3, 2, 1, 1, False), (3, 1, 1, 2, False), ((3, 4), (2, 3), 1, 1, True)],
)
def test_channels_last_max_pooling(window):
    x = torch.randn(2, 19, 11, 12).to(memory_format=torch.channels_last)
    x[0, 3, 4, 5] = torch.nan

    def pool(x):
        return F.max_pool2d(x, *window).relu()

    torch.testing.assert_close(
        natively(pool, x), pool(x), rtol=0, atol=0, equal_nan=True, check_stride=True
    )


def test_a_lone_matmul_of_a_few_rows_is_native():
    x, weight = torch.randint(-3, 4, (4, 768)).float(), torch.randint(-3, 4, (2000, 768)).float()
    translated = sot.symbolic_translate(lambda x: F.linear(x, weight))
    assert all(torch.equal(translated(x), F.linear(x, weight)) for _ in range(3))
    assert sot.stats(translated).native_ops == TILED


def test_a_call_on_lists_counts_for_each_item():
    @sot.symbolic_translate
    def update(means, values):
        torch._foreach_mul_(means, 0.5)
        torch._foreach_add_(means, values)

    means, values = ([torch.ones(size) for size in range(2, 10)] for _ in range(2))
    for _ in range(300):
        update(means, values)
    assert all(mean.eq(2).all() for mean in means)
    assert sot.stats(update).cache_hits == 299


def test_a_lone_row_times_a_large_matrix():
    x, weights = torch.ones(1, 1, 2048), torch.ones(3000, 2048)
    assert natively(lambda x: F.linear(x, weights), x).unique().tolist() == [2048]


@pytest.mark.parametrize(
    "layer",
    [lambda x, w: F.conv2d(x, w, None, 2, 1, 1, 16), lambda x, w: F.avg_pool2d(x, 3, 2, 1)],
    ids=["depthwise", "average"],
)
def test_windows_over_each_channel_of_a_channels_last_input_stay_with_pytorch(layer):
    x, w = torch.randn(4, 16, 21, 22), torch.randn(16, 1, 3, 3)
    last = x.to(memory_format=torch.channels_last)
    assert BEHIND in dict(reasons(lambda x, w: layer(x, w) + 1, last, w)).values()
    assert BEHIND in dict(reasons(lambda x, w: layer(x.relu(), w), last, w)).values()
    assert reasons(lambda x, w: layer(x, w) + 2, x, w) == []
    assert reasons(lambda x, w: layer(x, w) + 3, x[0], w) == []


@pytest.mark.parametrize("window", [(2,), (5, 3), ((2, 6), (2, 4))])
def test_average_pooling_whose_windows_leave_a_margin(window):
    x = torch.randn(2, 19, 7, 7).to(memory_format=torch.channels_last)

    def pool(x):
        return F.avg_pool2d(x, *window) + 1

    torch.testing.assert_close(natively(pool, x), pool(x))


@pytest.mark.skipif(not TILED, reason="large matmuls stay with the framework")
def test_a_matmul_that_gains_nothing_stays_with_pytorch_and_the_rest_is_fused():
    x, w = torch.randn(8000, 6).round(), torch.randn(4, 6).round()
    assert reasons(lambda x, w: w @ x, x.T, w) == [("matmul", BEHIND)]
    assert reasons(lambda x, w: x @ w.T, x, w) == []
    image = torch.randn(4, 256, 7, 7).to(memory_format=torch.channels_last)
    left = reasons(lambda x: F.max_pool2d(x.relu() * 2 + 1, 3, 2, 1), image)
    assert left == [("max_pool2d", BEHIND)]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_mixing_the_colours_of_each_pixel_is_one_loop(layout):
    x, w = torch.randn(2, 3, 50, 61).to(memory_format=layout), torch.randn(5, 3, 1, 1)

    def mix(x, w):
        return F.conv2d(x * 2, w, w[:, 0, 0, 0]).relu()

    torch.testing.assert_close(natively(mix, x, w), mix(x, w))


def test_a_depthwise_convolution_of_tiny_planes_stays_with_pytorch():
    def layer(x, w):
        return F.conv1d(x, w, None, 1, 3, 1, len(w)).relu()

    w = torch.randn(2048, 1, 4)
    assert ("conv1d", BEHIND) in reasons(layer, torch.randn(2, 2048, 4), w)
