"""The nodes of a native region must behave like Paddle's own."""

import gc

import numpy as np
import paddle
import pytest
from paddle.base import core
from paddle.distributed.fleet.utils import recompute
from paddle.nn import functional as F

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt


def leaves(count=2, shape=(4, 6), dtype="float64"):
    arrays = np.random.default_rng(0).standard_normal((count, *shape))
    return [paddle.to_tensor(array, dtype, stop_gradient=False) for array in arrays]


def is_fused(result):
    return result.grad_fn.name() == "ReshapeGradNode"


def check(f, use, make_args=leaves):
    """Compare `use(result, *args)` between eager and a region. Return the translation."""
    translated = sot.symbolic_translate(f)
    translated(*make_args())
    seen = []
    for function in (f, translated):
        args = make_args()
        result = function(*args)
        assert is_fused(result) == (function is translated), sot.explain(translated)
        seen.append((use(result, *args), result, args))
    assert_same(seen[1], seen[0])
    return translated


def outcome(function, *args, **kwargs):
    """The result, or the type of the error, whose text names a node or a tensor."""
    result = attempt(function, *args, **kwargs)
    return type(result).__name__ if isinstance(result, Exception) else result


def backward(result, *args):
    return outcome(result.sum().backward)


def gated(x, w):
    return (((x * w).sin() + F.sigmoid(x + 1) * 3).tanh() * 2 - x.cos() * 0.5).exp()


def test_gradients_accumulate_until_the_graph_is_freed():
    def use(y, x, w):
        return [outcome(y.sum().backward, retain_graph=keep) for keep in (True, True, False, False)]

    check(gated, use)


def test_partial_passes_leave_other_inputs_alone():
    def use(y, x, w):
        seen = []
        w.register_hook(seen.append)
        alone = paddle.grad(y, x, retain_graph=True), paddle.grad(y, x, None, True, no_grad_vars=w)
        return alone, len(seen), paddle.grad(y, w), seen

    check(gated, use)


@pytest.mark.parametrize(
    "f",
    [
        gated,
        lambda x, w: (gated(x, w) @ w.transpose([1, 0])).tanh(),
        lambda x, w: gated(x, w) * F.sigmoid(x * 2000) * (x * w).detach(),
    ],
)
def test_higher_orders(f):
    def use(y, x, w):
        derivatives = paddle.grad(y * y, [x, w], create_graph=True)
        (curvature,) = paddle.grad(derivatives[0] * derivatives[1], x, retain_graph=True)
        return derivatives, curvature, backward(y.sum() + derivatives[0].square().sum())

    assert not is_fused(check(f, use)(*leaves()))


def test_third_order():
    def use(y, x, w):
        for _ in range(3):
            (y,) = paddle.grad(y, x, create_graph=True)
        return y

    def f(x, w):
        for _ in range(4):
            x = (x * w).tanh() + x
        return x

    check(f, use)


@pytest.mark.parametrize("dtype", ["int64", "bool"])
def test_gradients_pass_through_integers(dtype):
    check(lambda x, w: gated(gated((x * 3).astype(dtype).astype(x.dtype), w), x), backward)


def test_stop_gradient_and_unused_inputs():
    def frozen():
        x, w = leaves()
        return x, w.detach()

    check(gated, backward, frozen)
    check(lambda x, w: gated(x, w.detach()) * (w > 0).astype(x.dtype), backward)
    check(gated, backward, lambda: leaves(1) * 2)


def test_inputs_of_two_dtypes_and_with_gaps():
    def make_args():
        x, w = leaves(shape=(6, 8))
        return x.cast("float32"), w.transpose([1, 0])[::2]

    def use(y, *args):
        return paddle.grad(y, args, leaves(1, (6, 4))[0].transpose([1, 0]))

    check(lambda x, w: gated(x[:4, :6].cast("float64"), w), use, make_args)


@pytest.mark.parametrize("target", range(4))
def test_write_after_forward_raises_only_where_eager_does(target):
    def use(y, *args):
        with paddle.no_grad():
            (*args, y)[target].scale_(2)
        error = backward(y)
        if error:
            # Which gradients arrive before an error depends on the order of the nodes.
            for leaf in args:
                leaf.clear_gradient(False)
        return error

    check(lambda x, w, bias: gated(x * w + bias, w), use, lambda: leaves(3))


def test_hooks_and_a_write_to_the_result():
    def use(y, x, w):
        seen = []
        x.register_hook(seen.append)
        y.register_hook(lambda gradient: gradient * 2)
        y.retain_grads()
        return backward(y.add_(w)), seen

    check(lambda x, w: gated(x, w) * 2, use)


def test_two_states_share_a_region():
    def f(x, w):
        a, b = gated(x, w), gated(w, x)
        return gated(a.logcumsumexp(0) * 0.01, b.logcumsumexp(0) * 0.01)

    check(f, backward)


@pytest.mark.parametrize("reentrant", [True, False])
def test_recompute(reentrant):
    def use(function):
        args = leaves()
        for _ in range(3):
            backward(recompute(function, *args, use_reentrant=reentrant, preserve_rng_state=False))
        return args

    assert_same(use(sot.symbolic_translate(gated)), use(gated))
    sot._owners.forget()  # What was compiled under its hooks is not fused.
    assert_same(use(check(gated, backward)), use(gated))


def test_saved_tensors_are_freed_by_the_backward_pass_or_with_the_result():
    def allocated():
        return core.host_memory_stat_current_value("Allocated", 0)

    def kept_bytes(function, finish):
        before = allocated()
        result = function(*[leaf * 1 for leaf in args]).sum()
        result = finish(result)
        return allocated() - before

    args = leaves(shape=(64, 64))
    translated = check(gated, backward, lambda: leaves(shape=(64, 64)))
    backward(translated(*args))
    size = 64 * 64 * 8
    gc.disable()
    try:
        assert kept_bytes(translated, lambda y: y) > size
        assert kept_bytes(translated, lambda y: (y.backward(), y)) < size
        assert kept_bytes(translated, lambda y: None) < size
    finally:
        gc.enable()


def test_training_false_records_nothing():
    translated = sot.symbolic_translate(gated, training=False)
    results = [translated(*leaves()) for _ in range(3)]
    assert all(y.stop_gradient and y.grad_fn is None for y in results)
    assert sot.stats(translated).native_ops > 0


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_batch_norm_updates_its_statistics_once(layout):
    def f(x, weight, bias, mean, variance):
        h = F.batch_norm(x, mean, variance, weight, bias, True, 0.7, data_format=layout)
        return gated(F.max_pool2d(F.relu(h), 2, data_format=layout), bias.mean())

    def make_args():
        statistics = [tensor.detach().abs() for tensor in leaves(2, (4,))]
        return [*leaves(1, (3, 4, 4, 4)), *leaves(2, (4,)), *statistics]

    def use(result, x, weight, bias, mean, variance):
        return mean.inplace_version, backward(result)

    stats = sot.stats(check(f, use, make_args))
    assert (stats.native_ops, stats.graph_breaks) == (stats.ops, 0)
