"""Compare generated programs, translated, with eager execution.

Each seed gives one program. The exit status is 1 if any differs, crashes or hangs; or, with
--timing, is slower than eager.
"""

import argparse
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tools.fuzz import kinds, timing
from tools.fuzz.check import Verdict
from tools.fuzz.kinds import Case
from tools.fuzz.libraries import FRAMEWORKS
from tools.fuzz.tally import Tally
from tools.isolation import Crash, run_isolated

#: Of every hundred seeds.
_MIX = {
    "python/numpy": 17,
    "python/torch": 4,
    "python/paddle": 3,
    "loops/numpy": 12,
    "elements/torch": 2,
    "elements/paddle": 1,
    "shared/numpy": 9,
    "shared/torch": 2,
    "shared/paddle": 1,
    "tensors/numpy": 24,
    "tensors/torch": 13,
    "tensors/paddle": 6,
    "gradients/torch": 4,
    "gradients/paddle": 2,
}
#: Each framework's worker starts afresh after this many seeds, and the table is printed.
_ROUND = 10_000
_PROGRESS_PERIOD = 1000


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev fuzz", description=__doc__)
    add = parser.add_argument
    add("--programs", type=int, default=2000, metavar="N", help="default: %(default)s")
    add("--first-seed", type=int, default=0, metavar="S")
    add("--only", nargs="+", metavar="KIND/FRAMEWORK", help=f"or either part of: {', '.join(_MIX)}")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="workers to run at once")
    add("--seed", type=int, metavar="S", help="print this one program, and run it in this process")
    add("--timing", action="store_true", help="time tensor programs at realistic sizes instead")
    add("--stop", action="store_true", help="end at the first failure")
    add("--timeout", type=float, default=120, help="seconds allowed per program")
    options = parser.parse_args()
    if options.jobs < 1 or options.programs < 1:
        parser.error("--jobs and --programs must be at least 1")
    names = {target: {target, *target.split("/")} for target in _MIX}
    if unknown := set(options.only or ()).difference(*names.values()):
        parser.error(f"unknown: {', '.join(unknown)}; choose from {', '.join(_MIX)}")
    chosen = [target for target in _MIX if names[target] & set(options.only or _MIX)]
    if options.timing and not (chosen := [t for t in chosen if names[t] & set(timing.KINDS)]):
        parser.error(f"--timing takes only {' and '.join(timing.KINDS)}")
    options.mix = [target for target in chosen for _ in range(_MIX[target])]
    return options


def _case(seed: int, mix: list[str]) -> Case:
    # A prime step spreads a short run over all kinds.
    return Case(seed, *mix[seed * 137 % len(mix)].split("/"))


def _shares(cases: list[Case], jobs: int) -> Iterator[list[Case]]:
    """Split cases among workers, each of which imports one framework."""
    groups = [[case for case in cases if case.framework == name] for name in FRAMEWORKS]
    groups = [group for group in groups if group]
    parts = -(-jobs // len(groups))
    return (group[part::parts] for group in groups for part in range(parts))


class _Run:
    def __init__(self, timeout: float, stops_at_failure: bool) -> None:
        self.tally = Tally()
        self.stopped = False
        self._timeout = timeout
        self._stops_at_failure = stops_at_failure
        self._lock = threading.Lock()

    def work_through(self, cases: list[Case]) -> None:
        for case, outcome in run_isolated(kinds.run, cases, self._timeout):
            if self.stopped:
                return
            if isinstance(outcome, Crash):
                self.note(case, Verdict(f"{outcome.reason}\n{outcome.log}", False, False), 0)
            else:
                self.note(case, *outcome)

    def note(self, case: Case, verdict: Verdict, seconds: float) -> None:
        with self._lock:
            self.tally.add(case, verdict, seconds)
            if verdict.problem:
                again = f"tools/dev fuzz --only {case.kind}/{case.framework} --seed {case.seed}"
                print(f"FAILED: {again}\n{verdict.problem}\n", flush=True)
                self.stopped |= self._stops_at_failure
            if self.tally.total.programs % _PROGRESS_PERIOD == 0:
                print(self.tally.progress(), flush=True)


def _run_rounds(run: _Run, options: argparse.Namespace) -> None:
    seeds = range(options.first_seed, options.first_seed + options.programs)
    with ThreadPoolExecutor(options.jobs) as pool:
        try:
            for start in range(0, len(seeds), _ROUND):
                if run.stopped:
                    return
                if start:
                    print(run.tally, flush=True)
                cases = [_case(seed, options.mix) for seed in seeds[start : start + _ROUND]]
                list(pool.map(run.work_through, _shares(cases, options.jobs)))
        finally:
            run.stopped = True


def _time(options: argparse.Namespace) -> int:
    seeds = range(options.first_seed, options.first_seed + options.programs)
    cases = [
        _case(seed, options.mix) for seed in (seeds if options.seed is None else [options.seed])
    ]
    return timing.main(
        cases, options.timeout, options.jobs, options.stop, shows=options.seed is not None
    )


def main() -> int:
    options = _parse_options()
    # No program is run twice, and idle threads would spin on other workers' cores.
    os.environ.update(SOT_CACHE_DIR="", OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
    os.environ.setdefault("GLOG_minloglevel", "2")
    run = _Run(options.timeout, options.stop)
    try:
        if options.timing:
            return _time(options)
        if options.seed is None:
            _run_rounds(run, options)
        else:
            case = _case(options.seed, options.mix)
            run.note(case, *kinds.run(case, shows=True))
    except KeyboardInterrupt:
        return 130
    finally:
        if not options.timing:
            print(run.tally)
    return 1 if run.tally.total.failed else 0


if __name__ == "__main__":
    sys.exit(main())
