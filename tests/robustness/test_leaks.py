"""Memory stays flat, and objects die when they do in eager."""

import gc
import weakref

import numpy as np
import pytest

import sot
from tests.support.drivers import drive
from tests.support.harness import assert_compiled, compiled, matches_eager
from tests.support.inputs import array
from tests.support.memory import footprint, growth, warmed
from tests.support.processes import forked


def assert_flat(grown):
    """One leaked allocation in each round would exceed these."""
    assert grown.heap_bytes < 1 << 14
    assert grown.python_blocks < 100
    assert grown.code_bytes == 0


@pytest.mark.one_python
@forked
def test_a_million_calls_with_changing_shapes():
    translated = sot.symbolic_translate(lambda x, k: (x * k + 1).sum(axis=0) - x[0])
    base = array(40, 40)

    def call(number):
        translated(base[: 2 + number % 37, : 2 + number % 31], number * 0.5)

    assert_flat(growth(call, 5000, 1_000_000))
    assert_compiled(translated)


@forked
def test_calls_that_break_raise_and_fall_back():
    @sot.symbolic_translate
    def f(x, kind, indices):
        y = np.tanh(x) * 2
        return y[indices] if y.sum() > 0 else y + len(kind.__name__)

    kinds, x = [type("K", (), {}) for _ in range(70)], np.ones(300)

    def call(number):
        f(-x[: 100 + number % 70], kinds[number % 70], None)
        with pytest.raises(IndexError):
            f(x, None, np.array([300 + number]))

    with sot.config(translate_all=True):
        assert_flat(growth(call, 500, 2000))
    assert sot.stats(f).fallbacks > 0


def use_new_function(constant):
    namespace = {"np": np}
    exec(f"def f(x):\n    return np.abs(x * {constant}.5) + x[::-1]", namespace)
    return warmed(namespace["f"], np.ones(9))


@pytest.mark.one_python
@forked
def test_functions_with_kernels_of_their_own_come_and_go():
    before = footprint()
    kept = use_new_function(123_456)
    assert footprint().code_bytes > before.code_bytes
    del kept
    assert_flat(growth(use_new_function, 300, 600))


@compiled
@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("ending", ["return", "break", "raise", "failing step"])
def test_inputs_and_results_die_at_once(jit, ending):
    @jit
    def f(x, out, index):
        y = np.tanh(x) * 2 + x
        out.append(y)
        if ending == "break" and y.sum() > 1e9:
            return None
        if ending == "raise" and index > 0:
            raise IndexError
        return y + y[np.array([index])]

    seen = []
    for index in [0] * 4 + [9 if ending in ("raise", "failing step") else 0] * 4:
        x, out = array(9), []
        try:
            out.append(f(x, out, index))
        except IndexError:
            seen.append("raised")
        references = list(map(weakref.ref, [x, *out]))
        del x, out
        seen.append([reference() is None for reference in references])
    return seen


@matches_eager
@pytest.mark.usefixtures("no_collector")
def test_a_temporary_is_dead_by_the_next_break(jit):
    seen = []

    @sot.skip
    def look(reference):
        seen.append(reference() is None)

    @jit
    def f(x):
        y = x * 2 + 1
        reference = weakref.ref(y)
        look(reference)
        y = y * 3 + x
        look(reference)
        return y

    return drive(f, lambda: (array(9),)), seen


@matches_eager
def test_dropped_function_frees_what_it_captured(jit):
    def use():
        table = array(9)
        f = jit(lambda x: x * table + 1)
        return drive(f, lambda: (array(9),)), weakref.ref(table)

    runs = [use() for _ in range(3)]
    gc.collect()
    return [(results, reference() is None) for results, reference in runs]
