"""Finds and runs test methods. These functions are called in child processes."""

import doctest
import functools
import importlib
import inspect
import traceback
import unittest
from collections.abc import Iterator
from typing import NamedTuple

from tools.text import one_line

# The first call records, the second compiles, the third replays.
RUNS = 3


class Outcome(NamedTuple):
    """What came of running one method RUNS times."""

    #: Why it did not pass, on one line; empty if it did.
    problem: str = ""
    details: str = ""
    fallbacks: int = 0
    explanation: str = ""


def _flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _flatten(test)
        else:
            yield test


def _has_own_method(test: unittest.TestCase) -> bool:
    """Doctests have no method to translate, and unittest would not await a wrapped coroutine."""
    method = getattr(test, test._testMethodName)
    return not isinstance(test, doctest.DocTestCase) and not inspect.iscoroutinefunction(method)


@functools.cache
def _load(module: str) -> dict[str, unittest.TestCase]:
    try:
        loaded = importlib.import_module(f"test.test_{module}")
    except unittest.SkipTest:
        return {}
    suite = unittest.defaultTestLoader.loadTestsFromModule(loaded)
    return {
        f"{module}.{type(test).__name__}.{test._testMethodName}": test
        for test in _flatten(suite)
        if _has_own_method(test)
    }


def _find(name: str) -> unittest.TestCase:
    return _load(name.partition(".")[0])[name]


def _repeat(test: unittest.TestCase) -> Outcome:
    for run in range(1, RUNS + 1):
        result = unittest.TestResult()
        # Unlike the bare test, a suite also runs the fixtures of the class and the module.
        unittest.TestSuite([test]).run(result)
        if problems := result.errors + result.failures:
            _, details = problems[0]
            return Outcome(f"run {run}: {_message(details)}", details)
        whole_test_skipped = any(not hasattr(case, "params") for case, _ in result.skipped)
        if whole_test_skipped or result.expectedFailures or result.unexpectedSuccesses:
            return Outcome(f"run {run}: skipped, or expected to fail")
    return Outcome()


def _message(report: str) -> str:
    """Take the last exception out of a formatted traceback."""
    lines = report.rpartition("Traceback (most recent call last):\n")[2].splitlines()
    return one_line(next((line for line in lines if not line.startswith(" ")), report))[:200]


def list_tests(module: str) -> list[str]:
    """Name a module's tests, as `module.Class.method`."""
    return list(_load(module))


def run_untranslated(name: str) -> Outcome:
    return _repeat(_find(name))


def run_translated(name: str, explain: bool) -> Outcome:
    # Imported here, so that nothing the engine does can affect the baseline's process.
    import sot

    test = _find(name)
    try:
        translated = sot.symbolic_translate(getattr(test, test._testMethodName))
    except Exception as error:
        return Outcome(f"cannot be wrapped: {error}", traceback.format_exc())
    setattr(test, test._testMethodName, translated)
    return _repeat(test)._replace(
        fallbacks=sot.stats(translated).fallbacks,
        explanation=str(sot.explain(translated)) if explain else "",
    )
