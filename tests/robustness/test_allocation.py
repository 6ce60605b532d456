"""An allocation fails: the call raises what eager raises, and later calls work."""

import contextlib

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same
from tests.support.drivers import attempt
from tests.support.harness import assert_compiled
from tests.support.inputs import array
from tests.support.memory import address_space_limited
from tests.support.processes import forked


def huge_result(x, log):
    log.append("before")
    y = x[:, None] * x[None, :] + 1
    log.append("after")
    return y


def huge_temporary(x, log):
    log.append("before")
    y = np.exp(np.sin(x[:, None] * x[None, :]))
    return (y / y.sum(axis=0) + y.T).max()


@pytest.mark.parametrize("function", [huge_result, huge_temporary])
@forked
def test_a_huge_array(function):
    translated = sot.symbolic_translate(function)
    for size in (5, 6, 7):
        translated(array(size), [])
    assert sot.stats(translated).native_ops > 0
    x, log = array(1 << 16), []
    with address_space_limited(1 << 30):
        assert_same(attempt(translated, x, log), attempt(function, x, []))
        with pytest.raises(MemoryError):
            translated(x, log)
    assert log == ["before"] * 2
    assert_same(translated(x[:8], []), function(x[:8], []))


@forked
def test_compiling_waits_until_there_is_memory():
    def function(x):
        return np.tanh(x * 1.375) + x

    translated, x = sot.symbolic_translate(function), array(9)
    translated(x)
    with address_space_limited(1 << 20):
        results = [translated(x) for _ in range(5)]
        assert sot.stats(translated).native_ops == 0
    results += [translated(x) for _ in range(20)]
    assert_same(results, [function(x)] * 25)
    assert sot.stats(translated).native_ops == 3


@pytest.mark.one_python
@forked
def test_each_of_python_s_allocations_fails_in_turn():
    testcapi = pytest.importorskip("_testcapi")

    def function(x, log):
        y = [x * k + 1 for k in range(2)]
        log.append(y[0].shape)
        return (y[1] + x if y[1][0] > 1e9 else y[0] - x), {"n": len(log)}

    x, failures = array(5), 0
    expected = function(x, [])
    warm = sot.symbolic_translate(function)
    for _ in range(3):
        warm(x, [])
    for position in range(400):
        for translated in (sot.symbolic_translate(function), warm):
            log, result = [], None
            with contextlib.suppress(MemoryError):
                testcapi.set_nomemory(position, position + 1)
                try:
                    result = translated(x, log)
                finally:
                    testcapi.remove_mem_hooks()
            failures += result is None
            assert_same(result or expected, expected)
            assert_same(translated(x, []), expected)
    assert failures > 0
    assert_compiled(warm)
