"""Check unmodified model architectures against eager execution.

Each is built small with random weights and called three times with new inputs. The ratio is the
translated first call over eager's first call, both on new instances in a process that has already
run the model once. The second call is the one that compiles. The exit status is 1 if a model
differs from eager, falls back or crashes.
"""

import argparse
import sys
import textwrap

from tools.isolation import Crash, run_isolated
from tools.models import report
from tools.models.architectures import ARCHITECTURES
from tools.models.trial import Trial, run_trial


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev models", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=[""], help="only models with one of these in their name")
    add("-v", "--verbose", action="store_true", help="print sot.explain, or a crash's log")
    add("--timeout", type=float, default=300, help="seconds allowed per model")
    options = parser.parse_args()
    selected = [one for one in ARCHITECTURES if any(part in one.name for part in options.names)]
    if not selected:
        parser.error(f"no model matches: {' '.join(one.name for one in ARCHITECTURES)}")

    trials: list[Trial] = []
    print(report.HEADER)
    for framework in ("torch", "paddle"):  # They disturb each other within one process.
        names = [one.name for one in selected if one.framework == framework]
        for name, trial in run_isolated(run_trial, names, options.timeout):
            print(report.format_row(name, trial), flush=True)
            if options.verbose:
                details = trial.log if isinstance(trial, Crash) else trial.explanation
                print(textwrap.indent(details, "    "), flush=True)
            if isinstance(trial, Trial):
                trials.append(trial)
    print(f"\n{report.format_summary(trials, len(selected))}")
    return int(sum(not (trial.mismatch or trial.fallbacks) for trial in trials) < len(selected))


if __name__ == "__main__":
    sys.exit(main())
