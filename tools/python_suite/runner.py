"""Runs one module: first the baseline, then the tests that passed it, translated."""

import functools
from typing import NamedTuple

from tools.isolation import Crash, run_isolated
from tools.python_suite import worker
from tools.python_suite.worker import Outcome


class ModuleResult(NamedTuple):
    name: str
    #: Only tests that pass repeatedly when untranslated are here.
    tests: dict[str, Outcome | Crash]
    left_out: int = 0
    load_failure: Crash | None = None


def passed(outcome: Outcome | Crash) -> bool:
    return isinstance(outcome, Outcome) and not outcome.problem


def run_module(module: str, substring: str, timeout: float, explain: bool) -> ModuleResult:
    """Each stage has a new process, so both runs start from the same state."""
    ((_, names),) = run_isolated(worker.list_tests, [module], timeout)
    if isinstance(names, Crash):
        return ModuleResult(module, {}, load_failure=names)
    selected = [name for name in names if substring in name]
    baseline = run_isolated(worker.run_untranslated, selected, timeout)
    counted = [name for name, outcome in baseline if passed(outcome)]
    run_translated = functools.partial(worker.run_translated, explain=explain)
    tests = dict(run_isolated(run_translated, counted, timeout))
    return ModuleResult(module, tests, left_out=len(selected) - len(counted))
