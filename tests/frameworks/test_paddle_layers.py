"""Convolution and pooling against Paddle's own."""

import numpy as np
import paddle
import pytest

from tests.frameworks.paddle_library import PADDLE
from tests.frameworks.spec_checks import check_native, check_translation, lines


def normal(*shape):
    return paddle.to_tensor(np.random.default_rng(shape).standard_normal(shape, np.float32))


SCOPE = {
    "big": normal(2, 4, 9, 11),
    "last": normal(2, 9, 11, 2),
    "taps": normal(6, 2, 3, 2),
    "single": normal(4, 1, 3, 3),
    "six": normal(6),
    "holes": paddle.to_tensor([[[[np.nan, 1, np.nan, 3], [-np.inf, -np.inf, np.inf, 0]]]]),
}
NATIVE = lines("""
    F.conv2d(big, taps, six, 2, 1, 1, 2); F.conv2d(big, taps, None, [1, 3], [2, 0, 1, 3], [2, 3], 2)
    F.conv2d(big, taps, None, 2, "SAME", 2, 2); F.conv2d(big, taps, None, 1, "VALID", 1, 2)
    F.conv2d(last, taps, six, data_format="NHWC"); F.conv2d(big, single, None, 2, 1, 1, 4)
    F.max_pool2d(big, 3, 2, 1); F.max_pool2d(big, [2, 3], ceil_mode=True)
    F.max_pool2d(big, 4, 2, "SAME")
    F.max_pool2d(last, 2, data_format="NHWC"); F.max_pool2d(holes, [1, 2], 1)
    F.avg_pool2d(big, 3, 2, 1)
    F.avg_pool2d(big, 4, 3, 1, True); F.avg_pool2d(big, 4, 3, 1, False, False)
    F.avg_pool2d(big, 4, 3, 1, True, False); F.avg_pool2d(big, 4, 2, "SAME", exclusive=False)
    F.adaptive_avg_pool2d(big, 1); F.adaptive_avg_pool2d(big, [3, 11])
""")
LEFT_TO_PADDLE = lines("""
    F.adaptive_avg_pool2d(big, 4); F.max_pool2d(big, 2, 2, 1, ceil_mode=True)
    F.conv2d(big.astype("float64"), taps.astype("float64"), groups=2)
""")


@pytest.mark.parametrize("source", NATIVE)
def test_native(source):
    check_native(PADDLE, source, **SCOPE)


@pytest.mark.parametrize("source", LEFT_TO_PADDLE)
def test_left_to_paddle(source):
    check_translation(PADDLE, source, **SCOPE)
