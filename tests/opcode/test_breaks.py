"""Graph breaks, failures in the middle of a program, and the limits of translation."""

import asyncio
import contextlib
import logging
import sys
import traceback
import warnings

import numpy as np
import pytest

import sot
from sot import _core
from tests.support.chain import assert_chain_is_native
from tests.support.compare import assert_same
from tests.support.drivers import drive, drive_failing, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, ints, positive


def test_a_chain_is_native_without_a_compiler():
    assert_chain_is_native("numpy", "asarray")


def both_signs(function):
    return sweep(function, lambda: (positive(3),), lambda: (-positive(3),))


@compiled
def test_break_in_each_kind_of_callee(jit):
    def fold(x):
        return x * 2 if x.sum() > 0 else x - 1

    class Holder:
        def __init__(self, x):
            self.x = fold(x)

        def __enter__(self):
            return fold(self.x)

        def __exit__(self, *error):
            self.x = fold(self.x)

        def __getitem__(self, k):
            return fold(self.x * k)

        def __setitem__(self, k, value):
            self.x = fold(value) + k

        def __add__(self, other):
            return fold(self.x + other)

        @property
        def folded(self):
            return fold(self.x)

    @jit
    def f(x):
        holder = Holder(x + 1e-3)
        with holder as entered:
            holder[1] = holder[2] + holder.folded
        return entered, holder + x, sum(fold(x * k) for k in (1, 2)), list(map(fold, [x, -x]))

    return both_signs(f)


@compiled
def test_break_inside_try_and_inside_a_handler(jit):
    @contextlib.contextmanager
    def scope():
        print("in")
        yield
        print("out")

    @jit
    def f(x):
        try:
            with scope():
                if x.sum() < 0:
                    raise ValueError("negative")
                x = x * 2
        except ValueError as error:
            print(error, sys.exc_info()[0])
            x = -x
        finally:
            x = x + float(x.max())
        return x

    return both_signs(f)


def test_a_loop_on_tensor_data_reuses_its_segments():
    def halve(x):
        steps = 0
        while np.abs(x).max() > 1:
            x, steps = x * 0.5, steps + 1
        return x, steps

    translated = sot.symbolic_translate(halve, backend="replay")  # Or the loop would be native.
    for scale in (10, 1e3, 1e30):
        x = positive(3) * scale
        assert_same(translated(x), halve(x))
    assert sot.stats(translated).translations <= 6


def test_a_long_loop_is_cut_and_its_body_recorded_once():
    def relax(x):
        for i in range(2000):
            x = x * 0.5 + i
        return x

    # The loop of a smaller array would be native.
    translated, x = sot.symbolic_translate(relax), array(30_000)
    for _ in range(3):
        assert_same(translated(x), relax(x))
    stats = sot.stats(translated)
    assert (stats.fallbacks, stats.cache_hits) == (0, 2)
    assert stats.ops < 1100


def test_logging_and_warnings_name_the_real_caller(caplog):
    def inner(x):
        logging.getLogger("breaks").warning("here")
        warnings.warn("above", stacklevel=2)
        return x * 2

    def outer(x):
        return inner(x + 1)

    logging.getLogger("breaks").warning("The first message fills the caches of logging.")
    translated = sot.symbolic_translate(outer)
    for _ in range(3):
        with pytest.warns(UserWarning, match="above") as caught:
            translated(array(2))
        assert caught[0].lineno == outer.__code__.co_firstlineno + 1
        assert caplog.records[-1].funcName == "inner"
    assert sot.stats(translated).cache_hits == 2


@compiled
def test_a_write_that_raises_is_not_repeated(jit):
    def scale(x, y):
        x *= y

    @jit
    def f(x, y, log):
        log.append("before")
        scale(x, y)
        log.append("after")

    def lines(error):
        frames = traceback.extract_tb(error.__traceback__)
        return [frame.lineno for frame in frames if frame.filename == __file__]

    with np.errstate(all="raise"):
        warm = drive(f, lambda: (positive(3).astype("f2"), positive(3).astype("f2"), []))
        failed = drive_failing(f, lambda: (np.float16([2, 6e4, 2]), np.float16([3, 3, 3]), []))
    return warm, failed, [lines(error) for error, _ in failed]


@compiled
def test_a_random_draw_is_not_repeated_when_a_later_step_fails(jit):
    f = jit(lambda x, index: (x + np.random.rand(4))[index] * np.random.randint(1, 9))
    good, bad = (lambda low=low: (array(4), ints(2, low=low, high=low + 4)) for low in (0, 4))
    return drive(f, good), drive_failing(f, bad), drive(f, good)


@compiled
def test_bool_scalars_that_are_one_object_are_told_apart(jit):
    f = jit(lambda x, y, flag: ((x > 0).all(), (y > 0).all(), flag & (x < 0).any()))
    signs = [(1, 1, True), (1, -1, False), (-1, 1, True), (-1, -1, False)]
    return [
        drive(f, lambda a=a, b=b, flag=flag: (a * positive(2), b * positive(2), np.bool_(flag)))
        for a, b, flag in signs
    ]


@matches_eager
def test_the_interpreter_s_own_errors_keep_their_words(jit):
    def unbound(x):
        if x is None:
            y = 1
        return x + y

    functions = [
        unbound,
        lambda x: x + missing,  # noqa: F821
        lambda x: [a for a, b in [(x, 1, 2)]],
        lambda x: [*len(x)],
        lambda x: dict(a=x + 1, **dict.fromkeys("a", 2)),
        lambda x: (x + 1).nothing,
        lambda x: unbound(x + 1, 2),
    ]
    return [drive_failing(jit(function), lambda: (array(2),)) for function in functions]


def test_a_coroutine_runs_untranslated():
    async def double(x):
        await asyncio.sleep(0)
        return x * 2

    translated, x = sot.symbolic_translate(double), array(2)
    assert_same(asyncio.run(translated(x)), x * 2)
    assert (sot.stats(translated).translations, sot.stats(translated).fallbacks) == (0, 1)


@pytest.mark.parametrize("everything", ["0", "1"])
def test_code_without_tensors_goes_back_to_cpython_unless_asked(everything, monkeypatch):
    monkeypatch.setenv("SOT_TRANSLATE_ALL", everything)
    translated = sot.symbolic_translate(lambda a, b: a + b)
    assert [translated(n, 1) for n in range(2000)] == list(range(1, 2001))
    assert (sot.stats(translated).fallbacks > 0) == (everything == "0")


def test_a_loop_that_breaks_for_every_scalar_goes_back_to_cpython():
    def total(x):
        result = 0.0
        for i in range(200):
            result += float(*[x[i % 8]])  # No native loop takes a call with a star.
        return result

    translated, x = sot.symbolic_translate(total), array(8)
    for _ in range(3):
        assert translated(x) == total(x)
    assert sot.stats(translated).translations > 0
    assert sot.explain(translated).events[-1].category == "no gain"


@pytest.mark.parametrize(
    ("function", "native_ops"),
    [(lambda x: x.argmax(), 0), (lambda x: x[:8].argmax(), 2), (lambda x: (x * x).argmax(), 2)],
)
def test_one_long_operation_is_left_to_the_framework(function, native_ops):
    translated, x = sot.symbolic_translate(function), array(300_000)
    for _ in range(3):
        assert_same(translated(x), function(x))
    assert sot.stats(translated).native_ops == native_ops


@pytest.mark.parametrize("position", [1, 4, 9])
def test_an_internal_fault_warns_once_and_python_goes_on(position):
    def function(x, log):
        x += 1
        log.append(len(log))
        return x * 2, log

    translated = sot.symbolic_translate(function)
    _core.force_exits(translated, "fault", position)
    with pytest.warns(RuntimeWarning, match="internal fault, continuing in Python") as caught:
        results = [translated(np.ones(2), []) for _ in range(3)]
    assert_same(results, [function(np.ones(2), []) for _ in range(3)])
    assert len(caught) == 1
    assert sot.stats(translated).fallbacks > 0


def test_a_miss_after_a_break_names_the_variable():
    @sot.symbolic_translate
    def f(x, k):
        y = np.tanh(x)
        if y.sum() > 0:
            y = y * k
        return y

    for rows in (32, 48):
        f(np.ones((rows, 2)), 2)
    assert "y.shape[0]: 32 -> 48" in str(sot.explain(f))
