"""Aliasing in Paddle that changes after warm-up."""

import paddle

from tests.support.harness import compiled


@compiled
def test_reshape_becomes_a_view(jit):
    @jit
    def f(x, n):
        y = x[:, :n].reshape([-1])
        y.scale_(2.0)
        return y.sum()

    out = []
    for n in (2, 3, 3, 4, 6):
        x = paddle.ones([4, 6])
        out.append((f(x, n), x))
    return out
