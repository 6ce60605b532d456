"""Measure what the step profiler costs: `python -m tools.bench.profiler_cost [WORKLOAD]`.

Short blocks of calls with the profiler off and on alternate, and the median of their ratios counts.
"""

import argparse
import statistics
import time

import sot
from tools.bench.workloads import WORKLOADS

BLOCK_SECONDS = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="torch_bert", choices=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=5.0, help="seconds of timing")
    options = parser.parse_args()
    case = WORKLOADS[options.workload].build()
    run, arguments = case.driven(sot.symbolic_translate(case.fn)), case.make_args(0)

    def seconds_a_call(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            run(*arguments)
        return (time.perf_counter() - start) / calls

    seconds_a_call(3)
    calls = 1 + int(BLOCK_SECONDS / seconds_a_call(5))
    profile, off, on = sot.profile(), list[float](), list[float]()
    deadline = time.perf_counter() + options.seconds
    while not on or time.perf_counter() < deadline:
        off.append(seconds_a_call(calls))
        with profile:
            on.append(seconds_a_call(calls))
    ratio = statistics.median(a / b for a, b in zip(on, off, strict=True))
    print(f"off: {statistics.median(off) * 1e6:.2f} us a call")
    print(f"on:  {statistics.median(on) * 1e6:.2f} us a call, {ratio - 1:+.1%}")
    if len(profile.steps) == calls * len(on):
        covered = sum(sum(step.parts.values()) for step in profile.steps) / (sum(on) * calls)
        print(f"the parts add up to {covered:.1%} of the wall time")


if __name__ == "__main__":
    main()
