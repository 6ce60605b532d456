"""Prints the results of the suite."""

import textwrap
from collections.abc import Collection

from tools.isolation import Crash
from tools.python_suite.runner import ModuleResult, passed
from tools.python_suite.worker import Outcome

HEADER = f"{'module':<24}{'counted':>8}{'passed':>8}{'no fallback':>13}{'left out':>10}"


def counts(outcomes: Collection[Outcome | Crash]) -> tuple[int, int, int]:
    """Count all tests, those that passed, and those that passed with no fallback."""
    good = [outcome for outcome in outcomes if isinstance(outcome, Outcome) and passed(outcome)]
    return len(outcomes), len(good), sum(outcome.fallbacks == 0 for outcome in good)


def format_module(result: ModuleResult) -> str:
    if result.load_failure:
        return f"{result.name:<24}cannot be loaded"
    counted, passing, whole = counts(result.tests.values())
    return f"{result.name:<24}{counted:>8}{passing:>8}{whole:>13}{result.left_out:>10}"


def print_problems(results: list[ModuleResult], verbose: bool) -> None:
    """List crashes and failures by name. `verbose` adds logs, tracebacks and fallbacks."""

    def show(headline: str, *details: str) -> None:
        print(headline)
        if verbose:
            print(textwrap.indent("\n".join(filter(None, details)), "    "))

    for result in results:
        if result.load_failure:
            show(f"ERROR {result.name}: {result.load_failure.reason}", result.load_failure.log)
        for name, outcome in result.tests.items():
            if isinstance(outcome, Crash):
                show(f"CRASH {name}: {outcome.reason}", outcome.log)
            elif outcome.problem:
                show(f"FAIL {name}: {outcome.problem}", outcome.details, outcome.explanation)
            elif outcome.fallbacks and verbose:
                show(f"FALLBACK {name}", outcome.explanation)


def format_summary(outcomes: Collection[Outcome | Crash]) -> str:
    counted, passing, whole = counts(outcomes)
    crashes = sum(isinstance(outcome, Crash) for outcome in outcomes)
    return (
        f"pass untranslated  {counted}\n"
        f"still pass         {passing} ({passing / counted:.2%})\n"
        f"with no fallback   {whole} ({whole / counted:.2%})\n"
        f"crashes and hangs  {crashes}"
    )
