"""Run installed tests of NumPy, SciPy, scikit-learn and pandas plain and under SOT_ENABLE=1.

The exit status is 1 if an outcome changes, if a module cannot run even without sot, or if the
switch translates nothing. A change that goes away under SOT_VERIFY=1 comes from the last bits of
native code, and is listed apart. The plain outcomes are cached for each set of library versions.
"""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.libraries.baseline import plain_outcomes
from tools.libraries.changes import find_changes
from tools.libraries.modules import SHORT, TRANSFORMERS, WIDE, find_modules
from tools.libraries.runner import MODES, ROOT, VERIFIED, WHOLE_MODULE, run_module


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev libraries", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        help="modules or packages, such as scipy.linalg; `transformers` for its everyday calls; "
        "default: a short slice",
    )
    add("--wide", action="store_true", help="add a wide selection, which takes hours")
    add("--modes", nargs="+", choices=MODES, default=["switch"], help="`all`: SOT_TRANSLATE_ALL=1")
    add("-k", default="", metavar="EXPRESSION", help="only the tests that pytest's -k selects")
    add("-v", "--verbose", action="store_true", help="show the tracebacks of changed tests")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="modules to run at once")
    add("--timeout", type=float, default=300, help="seconds without progress that mean a hang")
    add("--cache", type=Path, default=ROOT / "build/libraries", help="for the plain outcomes")
    options = parser.parse_args(arguments)
    if options.jobs < 1 or options.timeout <= 0:
        parser.error("--jobs and --timeout must be positive")
    names = [TRANSFORMERS if name == "transformers" else name for name in options.names]
    options.modules = {}
    for name in [*names, *(WIDE if options.wide else ())] or SHORT:
        try:
            options.modules |= find_modules(name)
        except LookupError as error:
            parser.error(str(error))
    return options


def check_module(module: str, options: argparse.Namespace) -> tuple[list[str], Counter[str]]:
    """Return the lines of a module's report, and its counts."""
    source = options.modules[module]
    plain = plain_outcomes(module, source, options.k, options.timeout, options.cache)
    if (whole := plain.get(WHOLE_MODULE)) and whole.status != "skipped":
        return [f"{module}: {whole.status} without sot", whole.detail[-2000:]], Counter(broken=1)
    passed = sum(outcome.status == "passed" for outcome in plain.values())
    lines = [f"{module}: {passed} of {len(plain)} pass"]
    counts = Counter(tests=len(plain), passed=passed)
    for mode in options.modes:
        run = run_module(module, mode, options.k, options.timeout)
        changes = list(find_changes(plain, run.outcomes))
        verified = (
            run_module(module, mode + VERIFIED, options.k, options.timeout) if changes else run
        )
        lasting = {change.test for change in find_changes(plain, verified.outcomes)}
        # No rounding explains a crash or a hang.
        lasting |= {test for test, end in run.outcomes.items() if end.status in ("crashed", "hung")}
        lines[0] += f"; {mode}: {run.translated} functions translated, {len(changes)} changed"
        counts.update(translated=run.translated)
        for change in changes:
            cause = "changed" if change.test in lasting else "last bits"
            counts[cause] += 1
            note = "" if change.test in lasting else ", by the last bits"
            lines.append(f"  {mode}: {change.test}: {change.summary}{note}")
            if options.verbose and change.detail:
                lines.append(change.detail)
    return lines, counts


def main(arguments: list[str]) -> int:
    options = parse_options(arguments)
    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for lines, counts in pool.map(lambda name: check_module(name, options), options.modules):
            print(*lines, sep="\n", flush=True)
            totals += counts
    print(
        f"{totals['changed']} changed outcomes, and {totals['last bits']} more by the last bits, "
        f"in {totals['tests']} tests, of which "
        f"{totals['passed']} pass without sot; {totals['translated']} functions translated; "
        f"{totals['broken']} modules cannot run"
    )
    return int(bool(totals["changed"] or totals["broken"] or not totals["translated"]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
