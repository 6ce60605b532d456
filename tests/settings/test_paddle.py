"""Paddle's flags and its profiler."""

import contextlib

import paddle
import pytest
from paddle.base import core

from sot._frameworks.paddle import settings
from tests.support.compare import assert_same
from tests.support.drivers import runs_natively, warm


@contextlib.contextmanager
def flag(name, value):
    flags = core.globals()
    old, flags[f"FLAGS_{name}"] = flags[f"FLAGS_{name}"], value
    try:
        yield
    finally:
        flags[f"FLAGS_{name}"] = old


def logs(x):
    return paddle.log(x) * 2 + 1


@pytest.mark.parametrize(("name", "usual"), settings._USUAL_FLAGS.items())
def test_unusual_flag_leaves_the_calls_to_paddle_until_it_is_restored(name, usual):
    x = paddle.ones([100])
    translated = warm(logs, x)
    with flag(name, type(usual)(not usual)):
        assert not any(runs_natively(translated, x) for _ in range(3))
    assert runs_natively(translated, x)


def test_nan_check_raises():
    x, negative = paddle.ones([100]), -paddle.ones([100])
    translated = warm(logs, x)
    with flag("check_nan_inf", True):
        for _ in range(3):
            assert_same(translated(x), x)
            with pytest.raises(RuntimeError, match=r"(?i)nan"):
                translated(negative)


def test_views_become_copies_without_stride_kernels():
    def f(x):
        row = x[0]
        row.scale_(2)
        return x * 2 + 1, x.transpose([1, 0]).is_contiguous()

    translated = warm(f, paddle.ones([4, 4]))
    with flag("use_stride_kernel", False):
        for _ in range(3):
            result, is_contiguous = translated(paddle.ones([4, 4]))
            assert (result.tolist(), is_contiguous) == ([[3] * 4] * 4, True)


def test_profiler_sees_each_call():
    def names(function):
        profiler = paddle.profiler.Profiler(
            targets=[paddle.profiler.ProfilerTarget.CPU], on_trace_ready=lambda profiler: None
        )
        with profiler:
            function(x)
        found, pending = [], list(profiler.profiler_result.get_data().values())
        while pending:
            node = pending.pop()
            found.append(node.name)
            pending += node.children_node
        return sorted(name for name in found if "log" in name or "scale" in name)

    x = paddle.ones([100])
    translated, expected = warm(logs, x), names(logs)
    assert expected
    assert [names(translated) for _ in range(3)] == [expected] * 3
    assert runs_natively(translated, x)
