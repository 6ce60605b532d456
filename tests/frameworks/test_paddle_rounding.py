"""Rounding in native code must not become another answer than Paddle's."""

import numpy as np
import pytest

from tests.frameworks import rounding
from tests.frameworks.paddle_library import PADDLE
from tests.frameworks.rounding import check_edge, check_jump, noise
from tests.frameworks.spec_checks import lines

FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.mark.parametrize(
    "source",
    lines("""
        (x.log() * 1e7).floor(); (x.sqrt() * 1e7).astype("int64"); (x / 3 * 1e7).ceil()
        (x.sum(1) * 1e4).round(); x.mean(1) * 1 == x[:, 0]; (x - x.mean(1, keepdim=True)).sign()
        (x ** 2 * 1e7) % 7; (paddle.scale(x, 0.3, 0.7) * 1e7).trunc(); int(x.sum() * 2**20)
    """),
)
def test_what_goes_on_to_a_jump_has_the_bits_of_paddle(source):
    check_jump(PADDLE, source)


@FLOATS
@pytest.mark.parametrize(
    "source",
    lines("x.std(1) * 2; F.layer_norm(x, [200], epsilon=1e-12) * 2; F.group_norm(x[None], 24) * 2"),
)
def test_constant_rows_and_variances_that_overflow(source, dtype):
    x = noise(dtype)
    check_edge(PADDLE, source, x, rounding.constant_rows(dtype), x * np.finfo(dtype).max ** 0.5)


@FLOATS
def test_sums_and_products_whose_order_matters(dtype):
    check_edge(PADDLE, "x.sum(1) * 1", noise(dtype), *rounding.overflowing_sums(dtype))
    check_edge(PADDLE, "x.prod(1) * 1", *rounding.unsteady_products(dtype))
