"""Tests whose oracle is eager execution.

A case takes `jit`, wraps functions with it and returns everything observable. It runs once with
a `jit` that does nothing and once with `symbolic_translate`, from the same seeds. The results,
the printed text and the state left behind (random streams, modes) must agree. Expected exceptions
go through `drivers.attempt`: a case that raises undecorated is broken.
"""

import contextlib
import functools
import inspect
import io
import random
import sys

import numpy as np
import pytest

import sot
from tests.support import devices, inputs
from tests.support.compare import FRAMEWORKS, difference, facts


def matches_eager(case):
    """Make a test of a case. Parameters after `jit` are left for pytest to fill."""
    return _as_test(case, must_compile=False)


def compiled(case):
    """Like `matches_eager`, and all that the case wraps must replay a graph with no fallback."""
    return _as_test(case, must_compile=True)


def assert_compiled(translated):
    """Falling back always matches eager, so a match proves little without this."""
    __tracebackhide__ = True
    stats = sot.stats(translated)
    if not (stats.cache_hits > 0 and stats.graphs > 0 and stats.fallbacks == 0):
        raise AssertionError(
            f"not compiled: cache_hits={stats.cache_hits} graphs={stats.graphs} "
            f"fallbacks={stats.fallbacks}\n{sot.explain(translated)}"
        )


def _as_test(case, must_compile):
    @functools.wraps(case)
    def test(**arguments):
        __tracebackhide__ = True
        translated = []

        def jit(fn):
            result = sot.symbolic_translate(fn)
            # Other cases may check that a dropped function is freed.
            if must_compile:
                translated.append(result)
            return result

        try:
            expected = _observe(case, lambda fn: fn, arguments)
        except (RuntimeError, TypeError) as error:
            if devices.chosen and devices.chosen.name == "cuda":
                pytest.skip(f"the case is for the CPU, and fails undecorated: {error}")
            raise
        if problem := difference(expected, _observe(case, jit, arguments)):
            raise AssertionError(problem)
        if must_compile and not translated:
            raise AssertionError("the case wrapped nothing")
        for fn in translated:
            assert_compiled(fn)

    _, *parameters = inspect.signature(case).parameters.values()
    test.__signature__ = inspect.Signature(parameters)
    return test


def _observe(case, jit, arguments):
    frameworks = [sys.modules[name] for name in FRAMEWORKS if name in sys.modules]
    _seed(frameworks)
    with _restoring(case.__globals__, frameworks):
        with contextlib.redirect_stdout(io.StringIO()) as stdout:
            result = case(jit, **arguments)
        return [
            *facts(result, "result"),
            *facts(stdout.getvalue(), "stdout"),
            *facts(_state(frameworks), "state"),
        ]


def _seed(frameworks):
    inputs.reseed()
    random.seed(inputs.SEED)
    np.random.seed(inputs.SEED)
    for framework in frameworks:
        seed = framework.manual_seed if framework.__name__ == "torch" else framework.seed
        seed(inputs.SEED)


@contextlib.contextmanager
def _restoring(namespace, frameworks):
    """Undo changes to the case's globals and to the modes, so that no run affects the next."""
    saved = dict(namespace)
    with contextlib.ExitStack() as modes:
        modes.enter_context(np.errstate(all="warn", under="ignore"))
        for framework in frameworks:
            modes.enter_context(framework.enable_grad())
        try:
            yield
        finally:
            for name in namespace.keys() - saved.keys():
                del namespace[name]
            namespace.update(saved)


def _state(frameworks):
    state = {
        "random": random.getrandbits(62),
        "numpy random": np.random.randint(2**31),
        "numpy errors": np.geterr(),
    }
    for framework in frameworks:
        state[f"{framework.__name__} random"] = framework.randint(0, 2**30, [2])
        state[f"{framework.__name__} grad mode"] = framework.is_grad_enabled()
    return state
