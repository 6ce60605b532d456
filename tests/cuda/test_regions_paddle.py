"""Paddle's CUDA tensors, from a decorated function to its kernels: on the fibers, or on a GPU."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import sot
from sot import _core
from tests.support.drivers import warm
from tests.support.inputs import array, specials


def tensor(*shape, dtype="float32", grad=False):
    return paddle.to_tensor(array(*shape, dtype=dtype), stop_gradient=not grad)


def assert_close(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        limit = 64 * np.finfo(want.numpy().dtype).eps
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=limit, atol=limit)


def activation(x, bias):
    return F.silu(F.relu(x + bias) * 0.5 - x.tanh()) * F.gelu(x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_chain_is_one_launch(device, dtype):
    args = tensor(6, 40, dtype=dtype), tensor(40, dtype=dtype)
    g = warm(activation, *args)
    with device.launching(1):
        assert_close([g(*args)], [activation(*args)])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves(device, dtype):
    def f(x):
        return (x.astype(dtype) * 0.5 + 1).astype("float32")

    x = tensor(40)
    g = warm(f, x)
    with device.launching(1):
        got = g(x)
    scaled = (x.astype(dtype).astype("float32") * 0.5 + 1).astype(dtype).astype("float32")
    assert_close([got], [scaled])


def test_norm_and_softmax(device):
    def f(x):
        return F.softmax(F.layer_norm(x * 2, [48]))

    x = tensor(5, 48)
    g = warm(f, x)
    with device.launching(1):
        assert_close([g(x)], [f(x)])


def test_both_passes_and_an_update(device):
    def update(parameters, gradients, velocities):
        with paddle.no_grad():
            for parameter, gradient, velocity in zip(parameters, gradients, velocities):
                velocity.scale_(0.9).add_(gradient)
                parameter.subtract_(velocity * 0.1)

    args = [tensor(6, 40, grad=True), tensor(40, grad=True)]
    seed = tensor(6, 40)
    g = warm(activation, *args)
    assert _core.native_runs(g)[1] > 0, sot.explain(g)
    with device.launching(1):
        y = g(*args)
    with device.launching(range(1, 5)):
        y.backward(seed)
    expected = activation(*args)
    gradients = paddle.grad(expected, args, seed)
    assert_close([y, *(x.grad for x in args)], [expected, *gradients])

    copies = [x.detach().clone() for x in args]
    ours, theirs = ([paddle.zeros_like(x) for x in args] for _ in range(2))
    step = warm(update, args, gradients, ours)
    with device.launching(range(2, 5)):
        step(args, gradients, ours)
    for _ in range(3):
        update(copies, gradients, theirs)
    assert_close(args + ours, copies + theirs)


def test_each_call_takes_the_current_device_and_stream(fibers):
    args = tensor(6, 40), tensor(40)
    g = warm(activation, *args)
    fibers.claim(1, 0x7000)
    g(*args)
    with fibers.launching(1):
        assert_close([g(*args)], [activation(*args)])


def test_relu_keeps_nan_as_the_cuda_kernel_does(fibers):
    values = specials(np.float32)
    x = paddle.to_tensor(values)
    got = warm(lambda x: F.relu(x) * 2, x)(x)
    np.testing.assert_array_equal(got.numpy(), np.maximum(values, 0) * 2)


def test_a_negative_index_is_no_assertion(fibers):
    x, index = tensor(5, 3), paddle.to_tensor([1, -1])
    g = sot.symbolic_translate(lambda x, index: paddle.gather(x, index) * 2 + 1)
    for _ in range(3):
        assert_close([g(x, index)], [x[index] * 2 + 1])


def test_mixed_precision_keeps_the_framework(fibers):
    args = tensor(6, 40), tensor(40)
    g = warm(activation, *args)
    attributes = paddle.base.core._get_amp_attrs()
    attributes._amp_level, attributes._amp_dtype = paddle.base.core.AmpLevel.O1, "bfloat16"
    try:
        with fibers.launching(0):
            for _ in range(3):
                g(*args)
    finally:
        attributes._amp_level, attributes._amp_dtype = paddle.base.core.AmpLevel.O0, "float32"
