"""`to_paddle`, a callable backend and SOT_EXPORT with Paddle."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn

import sot
from tests.export.samples import (
    SAMPLES,
    Counting,
    arrays,
    assert_close,
    exported,
    program_of,
    run_paddle,
)
from tests.support.compare import assert_same


def tensors(rows=4):
    return [paddle.to_tensor(x) for x in arrays(rows)]


def plain(x, y):
    z = paddle.nn.functional.softmax(x @ y.T / x.shape[0]) + paddle.arange(x.shape[0]).astype(
        x.dtype
    )
    return z[1:].reshape([-1, x.shape[0]]).clone(), paddle.topk(y, 2)[0].mean(0), 2 - x.abs() ** 2


def writes_whole(x, y):
    z = x * 2
    z[1] = 5.0
    y.add_(z)
    return (y * z,)


def writes_through_a_view(x, y):
    z = x * 2
    row = z[1]
    z.add_(x)
    y[1:].scale_(3.0)
    return row + 1, paddle.cumsum(y, 0)


@pytest.mark.parametrize("function", [plain, writes_whole, writes_through_a_view])
def test_a_paddle_function_becomes_a_static_program(function):
    for calls, rows in (([tensors(4)], 4), ([tensors(4), tensors(5)], 9)):
        program = program_of(function, *calls)
        built = program.to_paddle()
        assert isinstance(built, paddle.pir.Program)
        assert paddle.in_dynamic_mode()
        x, y = tensors(rows)
        expected = [*function(x, y), *[y] * (function is not plain)]
        assert_close(run_paddle(built, program, *arrays(rows)), expected)


@pytest.mark.parametrize("function", SAMPLES)
def test_a_numpy_function_becomes_a_static_program(function):
    for calls, rows in (([arrays(4)], 4), ([arrays(4), arrays(5)], 9)):
        program = program_of(function, *calls)
        x, y = arrays(rows)
        expected = [*function(x, y), *[y] * (function.__name__ == "writes")]
        assert_close(run_paddle(program.to_paddle(), program, *arrays(rows)), expected)


@pytest.mark.parametrize("kind", ["resnet", "transformer"])
def test_models(kind, tmp_path):
    if kind == "resnet":
        model, shape = paddle.vision.models.resnet18(), [1, 3, 32, 32]
    else:
        model, shape = nn.TransformerEncoderLayer(16, 2, 32), [2, 5, 16]
    model.eval()
    first, x = paddle.randn(shape), paddle.randn(shape)
    program = program_of(model, [first])
    assert_close(run_paddle(program.to_paddle(), program, x.numpy()), [model(x)], 1e-4)
    (script,) = exported(tmp_path, model, [first])
    inputs = [x if value.weight is None else value.weight for value in program.inputs]
    assert_close(script["program"](*inputs), [model(x)], 1e-6)


def test_a_failure_names_the_op_and_restores_mode_and_flags():
    program = program_of(lambda x: np.linalg.svd(x * 2)[1], arrays()[:1])
    names = ["FLAGS_enable_pir_api", "FLAGS_use_stride_kernel"]
    flags, default = paddle.get_flags(names), paddle.static.default_main_program()
    with paddle.no_grad():
        with pytest.raises(NotImplementedError, match=r"`svd` at .*test_paddle.py:\d+ to Paddle"):
            program.to_paddle()
        assert paddle.in_dynamic_mode()
        assert not paddle.is_grad_enabled()
    assert paddle.get_flags(names) == flags
    assert paddle.static.default_main_program() is default


def test_pir_must_be_on():
    program = program_of(plain, tensors())
    paddle.set_flags({"FLAGS_enable_pir_api": False})
    try:
        with pytest.raises(RuntimeError, match="needs PIR, which FLAGS_enable_pir_api has turned"):
            program.to_paddle()
    finally:
        paddle.set_flags({"FLAGS_enable_pir_api": True})


def test_a_backend_keeps_gradients_writes_and_errors():
    def f(count, w, index):
        count.add_(paddle.ones_like(count))
        return (paddle.gather(w, index) ** 2).sum()

    def attempt(function, index):
        count, w = paddle.zeros([]), paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
        try:
            function(count, w, paddle.to_tensor([index])).backward()
        except IndexError:
            return count, "failed"
        return count, w

    backend = Counting()
    g = sot.symbolic_translate(f, backend=backend)
    for index in (0, 1, 2, 7):
        assert_same(attempt(g, index), attempt(f, index))
    assert backend.calls == 3


def test_models_cross_between_the_frameworks():
    # No other test may have both frameworks in its process.
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "tests.export.crossing"], cwd=root, check=True)
