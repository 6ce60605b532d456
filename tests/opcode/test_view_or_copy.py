"""A call that copies only when it must changes its mind with the sizes."""

import numpy as np

from tests.support.harness import compiled


@compiled
def test_a_copy_becomes_a_view(jit):
    @jit
    def f(x, n):
        y = x[:, :n].reshape(-1)
        y += 1
        return y.sum()

    out = []
    for n in (2, 3, 3, 4, 6):
        x = np.zeros((4, 6))
        out.append((f(x, n), x))
    return out


@compiled
def test_the_argument_itself_becomes_a_copy(jit):
    @jit
    def f(x, n):
        y = np.ascontiguousarray(x[:, :n])
        y += 1
        return y.sum()

    out = []
    for n in (2, 6, 6, 6, 4):
        x = np.zeros((4, 6))
        out.append((f(x, n), x))
    return out


@compiled
def test_a_strided_input_becomes_dense(jit):
    @jit
    def f(x):
        y = x.ravel()
        y[0] = 5
        return y * 2

    out = []
    for w in (5, 6, 7, 7, 4):
        b = np.zeros((3, w))
        out.append((f(b[:, :4]), b))
    return out
