"""Times generated tensor programs against eager, and lists those that are repeatably slower."""

import collections
import math
import os
import statistics
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import Any, NamedTuple

import sot
from tools.fuzz.kinds import Case
from tools.fuzz.libraries import FRAMEWORKS, library_named
from tools.fuzz.workloads import Workload, scaled_program
from tools.heap import keep_freed_memory
from tools.isolation import Crash, run_isolated

KINDS = ("tensors", "gradients")
#: A program may take this multiple of eager's time, or one of under 5 us that much longer.
LIMIT, SHORT, OVERHEAD = 1.1, 5e-6, 0.25e-6

_BLOCK_SECONDS = 2e-4
#: Most programs win by so much that the first rounds tell. One that stays above these is a suspect.
_QUICK_LIMITS = (0.7, 0.95, 1.03, 1.05, 1.05)
#: The calls that a suspect gets to settle, and the rounds that it then has. A failing region is
#: planned anew after eight calls, a slow one may lose a race after twenty, and an account gives a
#: function up after a hundred.
_STAGES = ((16, 8), (130, 16))
_LEAST_ROUNDS = 4

#: Equal kernels compile once while any function holds them.
_recent: collections.deque[Any] = collections.deque(maxlen=200)


class Timing(NamedTuple):
    """The least times of a call, in seconds."""

    eager: float = math.inf
    translated: float = math.inf
    description: str = ""

    @property
    def is_slower(self) -> bool:
        allowance = OVERHEAD if self.eager < SHORT else 0
        return self.translated > max(LIMIT * self.eager, self.eager + allowance)

    def __str__(self) -> str:
        ratio = self.translated / self.eager
        return f"{ratio:.2f} times eager's {self.eager * 1e6:.1f} us; {self.description}"


def _rounds(
    workload: Workload, translated: Callable[..., Any], calls: int, eager: float
) -> Iterator[Timing]:
    """Time both in turns, and yield the least times so far, of which `eager` is one."""
    best = Timing(eager)
    while True:
        best = Timing(
            min(best.eager, workload.seconds(workload.function, calls)),
            min(best.translated, workload.seconds(translated, calls)),
        )
        yield best


def _measure(workload: Workload, translated: Callable[..., Any], eager: float) -> Timing:
    calls = math.ceil(_BLOCK_SECONDS / eager)
    workload.seconds(translated, 2)
    # Compiling has emptied the processor's caches.
    eager = min(eager, workload.seconds(workload.function, 1))
    for most, best in zip(_QUICK_LIMITS, _rounds(workload, translated, calls, eager), strict=False):
        if best.translated < most * best.eager:
            return best
    for settling, rounds in _STAGES:
        workload.seconds(translated, settling)
        for count, best in enumerate(_rounds(workload, translated, calls, math.inf), 1):
            if count >= _LEAST_ROUNDS and not best.is_slower:
                return best
            if count == rounds:
                break
    return best


def time_case(case: Case) -> Timing | None:
    """Return None if the program raises in eager."""
    keep_freed_memory()
    with warnings.catch_warnings(action="ignore"):
        if not (program := scaled_program(case)):
            return None
        try:
            workload = Workload(program, library_named(case.framework))
            eager = workload.seconds(workload.function, 1)
        except Exception:
            return None
        _recent.append(translated := sot.symbolic_translate(workload.function))
        with workload.mode:
            best = _measure(workload, translated, eager)
    stats = sot.stats(translated)
    counts = f"{stats.native_ops} of {stats.ops} ops native, {stats.fallbacks} fallbacks"
    return best._replace(description=f"{counts}\n{program}")


def _outcomes(cases: list[Case], timeout: float) -> Iterator[tuple[Case, Timing | Crash]]:
    """One worker runs at a time, for one framework."""
    for framework in FRAMEWORKS:
        share = [case for case in cases if case.framework == framework]
        for case, outcome in run_isolated(time_case, share, timeout):
            if outcome is not None:
                yield case, outcome


def _fails(outcome: Timing | Crash) -> bool:
    return isinstance(outcome, Crash) or outcome.is_slower


def _first_outcomes(
    cases: list[Case], timeout: float, jobs: int
) -> list[tuple[Case, Timing | Crash]]:
    outcomes: list[tuple[Case, Timing | Crash]] = []
    stopped = threading.Event()

    def work_through(job: int) -> None:
        outcomes.extend(
            takewhile(lambda _: not stopped.is_set(), _outcomes(cases[job::jobs], timeout))
        )

    with ThreadPoolExecutor(jobs) as pool:
        try:
            list(pool.map(work_through, range(jobs)))
        finally:
            stopped.set()
    return sorted(outcomes, key=lambda pair: pair[0])


def main(cases: list[Case], timeout: float, jobs: int, stops: bool, shows: bool) -> int:
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    ratios, suspects, failures = {}, [], 0
    for case, outcome in _first_outcomes(cases, timeout, jobs):
        if isinstance(outcome, Timing):
            ratios[case] = outcome.translated / outcome.eager
        if _fails(outcome):
            suspects.append(case)
        elif shows:
            print(outcome)
    # Other workers, and where its arrays happen to lie, can cost either side a tenth. So a new
    # process decides, alone.
    for case, outcome in _outcomes(suspects, timeout):
        if isinstance(outcome, Timing):
            ratios[case] = outcome.translated / outcome.eager
        if _fails(outcome):
            failures += 1
            text = "\n".join(outcome) if isinstance(outcome, Crash) else outcome
            again = f"--timing --only {case.kind}/{case.framework} --seed {case.seed}"
            print(f"FAILED: tools/dev fuzz {again}\n{text}\n", flush=True)
            if stops:
                break
    mean = statistics.geometric_mean(ratios.values() or [1])
    print(
        f"{len(ratios)} of {len(cases)} programs timed, {len(suspects)} of them again; "
        f"{failures} failed. The geometric mean is {mean:.2f} of eager's time."
    )
    return int(failures > 0)
