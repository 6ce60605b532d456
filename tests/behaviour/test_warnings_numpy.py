"""A warning comes once, from the line and module that eager code names."""

import pickle
import sys
import threading
import traceback
import types
import warnings

import numpy as np
import pytest

import sot
from tests.support.harness import assert_compiled
from tests.support.processes import run_script

SOURCE = """
import numpy as np

def writes(x):
    y = x * 2 + 1
    y /= x
    x /= x
    return y

def from_python(x):
    y = np.nanmean(np.where(x == 0, np.nan, x))
    return np.log(x) + y

def casts(x):
    y = x - 1
    x[:] = x * 1j
    return np.sqrt(y)
"""


def warnings_of(function, x):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(x)
    return [(each.filename, each.lineno, str(each.message)) for each in caught]


@pytest.fixture
def library():
    module = types.ModuleType("library")
    exec(compile(SOURCE, "library.py", "exec"), vars(module))
    return module


@pytest.mark.parametrize("name", ["writes", "from_python", "casts"])
def test_each_warning_comes_once_from_its_line(library, name):
    function = getattr(library, name)
    translated = sot.symbolic_translate(function)
    assert {file for file, *_ in warnings_of(function, np.zeros(3))} == {"library.py"}
    for make in [np.ones] * 3 + [np.zeros] * 4 + [np.ones]:
        assert warnings_of(translated, make(3)) == warnings_of(function, make(3))
    assert_compiled(translated)


@pytest.mark.parametrize("name", ["writes", "from_python", "casts"])
def test_a_filter_by_module_matches(library, name):
    translated = sot.symbolic_translate(getattr(library, name))
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", module="library")
        for make in [np.ones] * 3 + [np.zeros] * 3:
            translated(make(3))
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        translated(np.zeros(3))


@pytest.mark.parametrize(
    "call",
    [
        "np.corrcoef(x[:, None])[0, 0]",
        "np.trace(np.outer(x, x) * 1j, dtype=float)",
        "np.nansum(x * 1j, dtype=float)",
        "np.full(3, x[0] * 1j, float)",
        "np.histogram(x + 0j, 3)[0]",
        "x[:0].mean()",
        "x.var(ddof=3)",
    ],
)
def test_a_warning_that_names_numpys_own_frame_comes_once(call):
    function = eval(f"lambda x: {call} + np.log(x * 2 + x)")
    translated = sot.symbolic_translate(function)
    assert warnings_of(function, np.ones(3))
    # The logarithm fails the replay after the call has warned.
    for make in [np.ones, np.ones, np.zeros] * 2 + [np.ones] * 20 + [np.zeros]:
        assert warnings_of(translated, make(3)) == warnings_of(function, make(3))
    assert_compiled(translated)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        before = list(warnings.filters)
        translated(np.ones(3))
        assert warnings.filters == before


def fits(x):
    y = x * 2 + x
    return np.polyfit(y, y + 1, 1) * 2


def fits_or_gives_up(x):
    y = x * 2 + x
    try:
        return fits(y)
    except np.linalg.LinAlgError:
        return y


def draws(x):
    y = x * 2 + x
    return np.random.uniform(y, y + 1) * 2


@pytest.mark.parametrize("function", [fits, fits_or_gives_up, draws])
def test_a_call_that_warns_and_then_raises_warns_once(function):
    def outcome(call, x):
        lines = None
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                call(x)
            except (np.linalg.LinAlgError, OverflowError) as error:
                lines = [line for _, line in traceback.walk_tb(error.__traceback__)]
        return [(each.filename, each.lineno, str(each.message)) for each in caught], lines

    translated = sot.symbolic_translate(function)
    good, bad = np.arange(3.0), np.array([1, 2, np.inf])
    assert outcome(function, bad)[0]
    # A call that keeps warning is recorded anew, as a step that issues its warnings.
    for x in [good] * 3 + [bad, good, good] * 16:
        assert outcome(translated, x) == outcome(function, x)
    assert_compiled(translated)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="filters are kept by context from 3.14")
def test_a_warning_comes_once_under_filters_of_the_context():
    source = """
        import warnings, numpy as np, sot

        def f(x):
            return np.full(3, x[0] * 1j, float) + np.log(x * 2 + x)

        def count(function, x):
            with warnings.catch_warnings(record=True, action="always") as caught:
                function(x)
            return len(caught)

        translated = sot.symbolic_translate(f)
        for make in [np.ones, np.ones, np.zeros] * 3:
            assert count(translated, make(3)) == count(f, make(3)) > 0
        assert sot.stats(translated).cache_hits > 0
    """
    run_script(source, PYTHON_CONTEXT_AWARE_WARNINGS="1")


def test_another_thread_warns_and_pickles_the_filters_during_a_replay():
    translated = sot.symbolic_translate(lambda x: np.sort(x * 2 + x))
    x, seen = np.random.default_rng(0).random(200_000), []

    def look():
        while not seen:
            if len(filters := warnings.filters[:]) > count:
                seen.append(pickle.loads(pickle.dumps(filters)) == filters)
                np.full(1, np.complex64(1j), float)

    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        count, thread = len(warnings.filters), threading.Thread(target=look)
        thread.start()
        for _ in range(1000):
            if not seen:
                translated(x)
        seen.append(None)
        thread.join()
    assert seen[0] is True
    assert [each.category for each in caught] == [np.exceptions.ComplexWarning]


def test_a_long_function_sees_what_a_warning_s_handler_changes():
    def run(jit):
        layers = [types.SimpleNamespace(bias=1.0) for _ in range(300)]
        changes, results = [], []

        def handle(*_):
            layers[-1].bias += changes[-1]

        @jit
        def f(x):
            y = np.minimum(1 / x, 0)
            for layer in layers:
                y = y + layer.bias
            return y

        with warnings.catch_warnings(action="always"):
            warnings.showwarning = handle
            for call in range(24):
                changes.append(call > 10 and call % 4 == 0)
                results.append(f(np.zeros(4))[0])
        return f, results

    translated, results = run(sot.symbolic_translate)
    assert results == run(lambda f: f)[1]
    assert_compiled(translated)
