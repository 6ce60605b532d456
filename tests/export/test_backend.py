"""A callable backend, on NumPy."""

import gc
import traceback
import warnings
import weakref

import numpy as np
import pytest

import sot
from tests.export.samples import SAMPLES, Counting, arrays
from tests.support.compare import assert_same


@pytest.mark.parametrize("function", SAMPLES)
def test_the_backend_runs_in_place_of_the_steps(function):
    backend = Counting()
    g = sot.symbolic_translate(function, backend=backend)
    for rows in (4, 4, 4, 5, 7, 9):
        ours, eager = arrays(rows), arrays(rows)
        assert_same((g(*ours), ours), (function(*eager), eager))
    assert (len(backend.programs), backend.calls) == (2, 4)
    assert sot.stats(g).kernels == 0


def test_what_the_backend_gives_is_the_result():
    g = sot.symbolic_translate(lambda x: x + 1, backend=lambda program: lambda x: x + 100)
    assert [g(np.zeros(1))[0] for _ in range(3)] == [1, 100, 100]


def test_the_callable_is_only_called():
    class Compiled:
        """Like what `torch.compile` makes of a module."""

        def __call__(self, x):
            return x + 100

        def __len__(self):
            raise TypeError

    g = sot.symbolic_translate(lambda x: x + 1, backend=lambda program: Compiled())
    assert [g(np.zeros(1))[0] for _ in range(3)] == [1, 100, 100]


def test_each_side_of_a_break_is_a_program():
    def f(x):
        y = x * 2
        return y + 1 if y.sum() > 0 else y - 1

    backend = Counting()
    g = sot.symbolic_translate(f, backend=backend)
    for _ in range(3):
        assert_same(g(np.ones(3)), f(np.ones(3)))
    names = [[op.name for op in program.ops] for program in backend.programs]
    assert names == [["mul", "sum", "gt"], ["add"]]


def test_an_error_arises_at_its_line_after_the_writes_before_it():
    def f(x, index):
        x += 1
        picked = x[index]
        x += 10
        return picked

    backend = Counting()
    g = sot.symbolic_translate(f, backend=backend)
    for _ in range(2):
        g(np.zeros(3), np.array([1]))
    x = np.zeros(3)
    with pytest.raises(IndexError, match="index 7 is out of bounds") as caught:
        g(x, np.array([7]))
    assert traceback.extract_tb(caught.tb)[-1].line == "picked = x[index]"
    assert x.tolist() == [1, 1, 1]
    assert (len(backend.programs), backend.calls) == (1, 2)


def test_a_warning_comes_once_from_its_line():
    g = sot.symbolic_translate(lambda x: 1 / x, backend=Counting())
    g(np.ones(2))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert np.isinf(g(np.zeros(2))).all()
    assert [warning.filename for warning in caught] == [__file__]


def test_sizes_that_depend_on_data_are_not_taken_for_constants():
    def f(x):
        chosen = x[x > 0]
        return chosen.sum() / len(chosen), x[x < 0] * 2, np.nonzero(x > 2)[0].squeeze().ndim

    backend = Counting()
    g = sot.symbolic_translate(f, backend=backend)
    for low in (-3, -3, -3, -4, -2, -5, -6, -4, -3, -6):
        x = np.arange(low, low + 10.0)
        assert_same(g(x), f(x))
    assert backend.calls > 2


def test_a_call_that_returned_its_argument_may_copy_at_other_sizes():
    def f(x, n):
        part = np.ascontiguousarray(x[:, :n])
        part += 1
        return part

    g = sot.symbolic_translate(f, backend=Counting())
    for columns, n in ((3, 3), (4, 4), (5, 5), (6, 4)):
        ours, eager = np.zeros((2, 2, columns))
        assert_same((g(ours, n), ours), (f(eager, n), eager))


def test_draws_stay_with_the_framework():
    def f(x, random):
        return (x * 2 + random.normal(size=3)) * 3

    backend = Counting()
    g = sot.symbolic_translate(f, backend=backend)
    ours, eager = np.random.default_rng(1), np.random.default_rng(1)
    for _ in range(3):
        assert_same(g(np.ones(3), ours), f(np.ones(3), eager))
    assert [[op.name for op in p.ops] for p in backend.programs] == [["mul"], ["add", "mul"]]


def test_outputs_get_the_strides_and_the_scalars_of_eager():
    def backend(program):
        return lambda x: [np.array(output, order="C") for output in program(x)]

    g = sot.symbolic_translate(lambda x: (x.T * 2, x.sum()), backend=backend)
    for _ in range(3):
        doubled, total = g(np.ones((2, 3)))
        assert (doubled.strides, type(total)) == ((8, 24), np.float64)


def refuse(program):
    raise KeyError("no such op")


@pytest.mark.parametrize(
    ("backend", "error", "message"),
    [
        (refuse, RuntimeError, r"backend 'refuse' raised KeyError\('no such op'\) for <program at"),
        (lambda program: None, TypeError, "must return a callable, not 'NoneType'"),
        (lambda program: lambda: 0, RuntimeError, "raised TypeError.*unlike the program itself"),
        (lambda program: lambda x: (x, x), RuntimeError, "gave 2 outputs rather than 1"),
        (lambda program: lambda x: 1.5, RuntimeError, "gave an object of class float for"),
        (lambda program: lambda x: x.astype("f"), RuntimeError, "gave the dtype float32 for"),
        (lambda program: lambda x: x[1:], RuntimeError, r"sizes \[2\] for .*float64\[3\]"),
    ],
)
def test_a_bad_backend_is_named_once_the_call_has_had_its_effects(backend, error, message):
    def f(x):
        try:
            x += 1
            return x * 2
        except Exception:
            return None

    g, x = sot.symbolic_translate(f, backend=backend), np.zeros(3)
    g(x)
    for calls in (2, 3):
        with pytest.raises(error, match=message):
            g(x)
        assert x.tolist() == [calls] * 3


def test_an_interrupt_passes_through():
    def interrupted(x):
        raise KeyboardInterrupt

    g = sot.symbolic_translate(lambda x: x * 2, backend=lambda program: interrupted)
    g(np.ones(2))
    with pytest.raises(KeyboardInterrupt):
        g(np.ones(2))


def test_a_translated_caller_keeps_the_backend():
    backend = Counting()
    inner = sot.symbolic_translate(lambda x: x * 2, backend=backend)
    outer = sot.symbolic_translate(lambda x: inner(x + 1))
    for _ in range(3):
        assert outer(np.ones(2)).tolist() == [4, 4]
    assert backend.calls == 2


def test_the_backend_is_freed_with_the_function():
    backend = Counting()
    backend.owner = sot.symbolic_translate(lambda x: x * 2, backend=backend)
    for _ in range(3):
        backend.owner(np.ones(2))
    reference = weakref.ref(backend)
    del backend
    gc.collect()
    assert reference() is None
