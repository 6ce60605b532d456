"""Run CPython's own tests of the language with each test method translated.

A test counts if it passes three times in a row untranslated. It is then wrapped by
symbolic_translate and run three times more, under SOT_TRANSLATE_ALL=1. The exit status is 1 if a
test crashes or hangs, or if fewer than 99% still pass.
"""

import argparse
import contextlib
import functools
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.isolation import Crash
from tools.python_suite import report
from tools.python_suite.modules import MODULES
from tools.python_suite.runner import ModuleResult, passed, run_module

# A few tests look at the interpreter itself: reference counts, stack depth, frame identity.
REQUIRED_SHARE = 0.99


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev python-suite", description=__doc__)
    add = parser.add_argument
    add("modules", nargs="*", default=MODULES, help="such as grammar or test_descr; default: all")
    add("-k", default="", metavar="TEXT", help="only tests with this in module.Class.method")
    add("-v", "--verbose", action="store_true", help="show tracebacks, and explain fallbacks")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="modules to run at once")
    add("--timeout", type=float, default=120, help="seconds allowed per test")
    add("--test-package", type=Path, metavar="DIR", help="Lib/test of this version of CPython")
    options = parser.parse_args()
    options.modules = [name.removeprefix("test_") for name in options.modules]
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


@contextlib.contextmanager
def importable_as_test(package: Path | None) -> Iterator[None]:
    """Put the package on the path, which children inherit, without the library around it."""
    with tempfile.TemporaryDirectory() as folder:
        if package:
            Path(folder, "test").symlink_to(package.resolve())
            sys.path.insert(0, folder)
        yield


def has_module(name: str) -> bool:
    return all(importlib.util.find_spec(module) for module in ("test", f"test.test_{name}"))


def run_modules(options: argparse.Namespace) -> list[ModuleResult]:
    if not has_module("grammar"):
        sys.exit("this Python lacks CPython's test package: name a copy with --test-package")
    if unknown := [name for name in options.modules if not has_module(name)]:
        sys.exit(f"the test package has no module for: {', '.join(unknown)}")
    run = functools.partial(
        run_module, substring=options.k, timeout=options.timeout, explain=options.verbose
    )
    results = []
    print(report.HEADER)
    with ThreadPoolExecutor(options.jobs) as pool:
        for result in pool.map(run, options.modules):
            results.append(result)
            if result.tests or result.left_out or result.load_failure:
                print(report.format_module(result), flush=True)
    return results


def main() -> int:
    options = parse_options()
    os.environ["SOT_TRANSLATE_ALL"] = "1"
    with importable_as_test(options.test_package):
        results = run_modules(options)
    print()
    report.print_problems(results, options.verbose)
    outcomes = [outcome for result in results for outcome in result.tests.values()]
    if not outcomes:
        sys.exit("no selected test passes untranslated")
    print(report.format_summary(outcomes))
    unloaded = any(result.load_failure for result in results)
    crashed = any(isinstance(outcome, Crash) for outcome in outcomes)
    return int(unloaded or crashed or sum(map(passed, outcomes)) < REQUIRED_SHARE * len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
