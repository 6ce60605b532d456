"""Every call that is differentiated natively, against Paddle's gradient."""

import math

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import sot
from sot._frameworks.paddle.derivatives import DERIVATIVES, PRIVATE
from tests.support.compare import assert_same
from tests.training.test_windows_paddle import LAYERS

SPECIAL = [-math.inf, -100, -1, -0.0, 0, 0.5, 1, 100, math.inf, math.nan]
SIZE = len(SPECIAL)
ROWS, LABELS = (
    paddle.to_tensor([2, 0, 9, 2, 2, 5]),
    paddle.to_tensor([1, 0, 2, 9, 4, 4, 2, 7, 8, 3]),
)

UNARY = """
    abs exp expm1 log log1p log2 log10 sqrt sin cos tan tanh sinh cosh atan erf reciprocal rsqrt
    square sum mean amax amin max min flatten tril triu
"""
ACTIVATIONS = "sigmoid silu gelu softplus relu relu6 leaky_relu softmax log_softmax"


def shares(x):
    return paddle.where(x.abs() <= 1, x.abs(), paddle.full_like(x, 0.25))


def gains(x):
    return LABELS.astype(x.dtype) + 1


#: A key starts with the name in `DERIVATIVES` that the case covers.
CASES = {
    **{name: lambda x, y, name=name: getattr(paddle, name)(x) for name in UNARY.split()},
    **{name: lambda x, y, name=name: getattr(F, name)(x) for name in ACTIVATIONS.split()},
    **{
        name: getattr(paddle, name)
        for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "matmul")
    },
    **{
        f"{name} rows": lambda x, y, name=name: getattr(paddle, name)(x, axis=1)
        for name in ("sum", "mean", "amax", "amin", "max", "min", "cumsum")
    },
    **{f"pow {n}": lambda x, y, n=n: paddle.pow(x, n) for n in (2, 3, -1, 0.5, 2.5)},
    "__pow__": lambda x, y: x**2 + y**3,
    "__add__": lambda x, y: x + y[0] + 2,
    "__sub__": lambda x, y: 1 - x - y[:, :1],
    "__mul__": lambda x, y: x * y * 3,
    "__mul__ detached": lambda x, y: x * (x * y).detach(),
    "__truediv__": lambda x, y: x / y,
    "__truediv__ scalar": lambda x, y: 2 / x + y / 3,
    **{
        name: lambda x, y, name=name: getattr(x, name)(3)
        for name in ("__radd__", "__rsub__", "__rmul__", "__rtruediv__")
    },
    "__neg__": lambda x, y: -x,
    "__abs__": lambda x, y: abs(x),
    "__matmul__": lambda x, y: x @ y[1],
    "__getitem__": lambda x, y: x[None, 1:, ..., -2],
    "__getitem__ steps": lambda x, y: x[1::3, ::2] * y[:3, 1::2],
    "__getitem__ tensor": lambda x, y: x[ROWS],
    "scale": lambda x, y: paddle.scale(x, 2.0, 1.0),
    "where": lambda x, y: paddle._C_ops.where(x > 0, x.log(), y),
    "paddle.where": lambda x, y: paddle.where(x < y, x, y),
    "masked_fill": lambda x, y: x.masked_fill(y > 0, 2.0),
    "gelu tanh": lambda x, y: F.gelu(x, approximate=True),
    "gelu none": lambda x, y: F.gelu(x, approximate="none"),
    "softplus steep": lambda x, y: F.softplus(x, 2, 1),
    "paddle.clip": lambda x, y: x.clip(-1, 0.5) + y.clip(min=0),
    "mean_all": lambda x, y: paddle._C_ops.mean_all(x),
    "paddle.var": lambda x, y: x.var(1),
    "paddle.std": lambda x, y: x.std(1),
    "layer_norm": lambda x, y: F.layer_norm(x, [SIZE], y[1], y[2]),
    "paddle.batch_norm": lambda x, y: F.batch_norm(x, gains(x), gains(x), y[1], y[2]),
    "paddle.batch_norm statistics": lambda x, y: F.batch_norm(x, y[1], y[2].exp(), y[1], y[2]),
    "paddle.training_batch_norm": lambda x, y: F.batch_norm(
        running_mean=gains(x), running_var=gains(x), x=x + y, weight=y[1], bias=y[2], training=True
    ),
    "pool2d": lambda x, y: F.max_pool2d(x[None, None], 2),
    "pool2d cropped": lambda x, y: F.max_pool2d(x.reshape([1, 5, 5, 4]), 2, data_format="NHWC"),
    "linear": lambda x, y: F.linear(x.reshape([2, 5, SIZE]), y, y[1]),
    "matmul transposed": lambda x, y: paddle.matmul(x, y, True, True),
    "bmm": lambda x, y: paddle.bmm(x.reshape([2, 5, SIZE]), y.reshape([2, SIZE, 5])),
    "assign": lambda x, y: paddle._C_ops.assign(x),
    "cast": lambda x, y: x.cast("float64").cast("float32"),
    "clone": lambda x, y: x.clone(),
    "reshape": lambda x, y: paddle._C_ops.reshape(x, [5, -1]),
    "paddle.reshape": lambda x, y: x.reshape([5, -1]),
    "squeeze": lambda x, y: x[:1].squeeze(0),
    "unsqueeze": lambda x, y: x.unsqueeze(1),
    "transpose": lambda x, y: x.reshape([2, 5, SIZE]).transpose([2, 0, 1]),
    "expand": lambda x, y: x.expand([3, -1, -1]),
    "tile": lambda x, y: x[:2].tile([2, 3]),
    "flip": lambda x, y: x.flip([0, 1]),
    "split": lambda x, y: x.split([3, 7], 1)[1],
    "split_with_num": lambda x, y: paddle.multiply(*x.chunk(2, 1)),
    "unbind": lambda x, y: x.unbind(1)[3],
    "concat": lambda x, y: paddle.concat((x, y.log()), 1)[:, :4],
    "stack": lambda x, y: paddle.stack((x, y), 1),
    "gather": lambda x, y: paddle.gather(x, ROWS),
    "index_select": lambda x, y: paddle.index_select(x, ROWS, 1),
    "embedding": lambda x, y: F.embedding(ROWS, x) + F.embedding(ROWS, y, 2),
    "_tensor_use_gpudnn": lambda x, y: x._use_gpudnn(False) * (-y)._use_gpudnn(False),
    "dropout": lambda x, y: F.dropout(x, 0.5, training=False),
    "cross_entropy_with_softmax": lambda x, y: F.cross_entropy(x, LABELS, ignore_index=2),
    "cross_entropy_with_softmax soft": lambda x, y: F.cross_entropy(
        x, shares(y.detach()), soft_label=True, reduction="none"
    ),
    "bce_loss": lambda x, y: F.binary_cross_entropy(shares(x), shares(y), reduction="none"),
    "sigmoid_cross_entropy_with_logits": lambda x, y: F.binary_cross_entropy_with_logits(
        x, shares(y), reduction="none"
    ),
    "huber_loss": lambda x, y: F.smooth_l1_loss(x, y, "none", 0.5),
    "kldiv_loss": lambda x, y: F.kl_div(x, y, "none"),
    "kldiv_loss logs": lambda x, y: F.kl_div(x, y, "none", log_target=True),
}


def arguments(dtype):
    """Ordinary values, ties, every pair of special values, and rows with one special value."""
    x, y = np.random.default_rng(0).standard_normal((2, SIZE, SIZE))
    grid = np.broadcast_to(SPECIAL, (SIZE, SIZE))
    pairs = [(x, y), (x.round(), y.round()), (grid, grid.T), (x + np.diag(SPECIAL), y)]
    return [[array.astype(dtype, order="C") for array in pair] for pair in pairs]


def differentiate(f, pair, written=None):
    x, y = (paddle.to_tensor(array, stop_gradient=False) for array in pair)
    result = f(x, y)
    if written is not None:
        tensor = (x, y, result)[written]
        tensor.set_value(np.asarray(tensor.numpy() * -0.7 + 0.3))
    seed = paddle.linspace(-1, 2, math.prod(result.shape), result.dtype).reshape(result.shape)
    (result * seed).sum().backward()
    return result, x.grad, y.grad


def test_every_derivative_has_a_case():
    assert {key.split()[0] for key in (*CASES, *LAYERS)} == set(DERIVATIVES)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("key", CASES)
def test_gradient_matches_eager(key, dtype):
    case = CASES[key]

    def f(x, y):
        if key.split()[0] in PRIVATE:
            x, y = x.clone(), y.clone()
        result = case(x, y)
        # A few calls are not worth a region.
        for _ in range(12):
            result = result.clone()
        return result

    translated = sot.symbolic_translate(f)
    pairs = arguments(dtype)
    differentiate(translated, pairs[0])
    for number, pair in enumerate(pairs):
        actual = differentiate(translated, pair)
        # A region may leave special values to Paddle.
        assert number > 0 or actual[0].grad_fn.name() == "ReshapeGradNode"
        assert_same(actual, differentiate(f, pair))
    for written in (0, 1):
        assert_same(*(differentiate(g, pairs[0], written) for g in (translated, f)))
    stats = sot.stats(translated)
    assert stats.native_ops == stats.ops, sot.explain(translated)


def padded(x):
    for _ in range(10):
        x = x.clone()
    return x


def assert_same_after_write(f, written):
    translated, pair = sot.symbolic_translate(f), arguments("float64")[0]
    for _ in range(2):
        assert_same(*(differentiate(g, pair, written) for g in (translated, f)))
    assert sot.stats(translated).native_ops > 0


SAVING_RESULTS = "exp expm1 sqrt rsqrt reciprocal tanh sigmoid silu relu softmax log_softmax divide"


@pytest.mark.parametrize("key", [*SAVING_RESULTS.split(), *PRIVATE])
def test_write_to_the_result_between_the_passes(key):
    assert_same_after_write(lambda x, y: CASES[key](padded(x), y), 2)


@pytest.mark.parametrize("key", PRIVATE)
def test_write_to_an_argument_that_must_be_private(key):
    assert_same_after_write(lambda x, y: padded(CASES[key](x, y)), 0)
