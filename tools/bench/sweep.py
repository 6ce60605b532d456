"""Sweep calls over dtypes, layouts, sizes and axes, and list where sot is slower than eager.

Each call is timed alone and with `+ 1` after it, which makes a region of it even where the call
alone would be left to the framework. A time is the least of several blocks that alternate with
eager's. A case is listed only if it still loses when it is timed again at the end, on new arrays.
The exit status is 1 if there is one.
"""

import argparse
import importlib
import os
import re
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import sot
from tools.bench.sweep_cases import Case, cases
from tools.heap import keep_freed_memory

#: What a case may take, as a multiple of eager's time.
LIMIT = 1.05
#: Shorter calls are all overhead, which `tools/dev bench` measures.
SHORTEST = 5e-6
#: On one thread, CPU time is the same thing with less noise.
CLOCK = time.thread_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter


def seconds(function: Callable[..., Any], arguments: tuple[Any, ...], calls: int) -> float:
    start = CLOCK()
    for call in range(calls):
        function(*arguments, 3 + call % 2)
    return (CLOCK() - start) / calls


def measure(case: Case, framework: Any, attempts: int) -> tuple[float, float, bool] | None:
    """Return eager's time, sot's, and whether native code ran; None if eager refuses it."""
    eager = eval(f"lambda x, y, v, i, k: {case.expression}", {"m": framework})
    arguments = case.arguments(framework)
    try:
        once = seconds(eager, arguments, 2)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return None
    translated = sot.symbolic_translate(eager)
    seconds(translated, arguments, 4)
    calls = min(max(2, int(5e-4 / once)), 40)
    best = [np.inf, np.inf]
    for attempt in range(attempts):
        best = [
            min(least, seconds(function, arguments, calls))
            for least, function in zip(best, (eager, translated), strict=True)
        ]
        if attempt > 0 and best[1] <= LIMIT * best[0]:
            break
    return best[0], best[1], sot.stats(translated).native_ops > 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bench sweep", description=__doc__)
    parser.add_argument("--framework", choices=("numpy", "torch", "paddle"), default="numpy")
    parser.add_argument(
        "--match", type=re.compile, default="", help="a pattern for the cases' names"
    )
    parser.add_argument("--every", type=int, default=1, help="take only every so many cases")
    options = parser.parse_args()
    if options.every < 1:
        parser.error("--every must be positive")
    framework = importlib.import_module(options.framework)
    warnings.simplefilter("ignore", DeprecationWarning)
    keep_freed_memory()
    ratios, losses = {}, 0
    chosen = [case for case in cases(options.framework) if options.match.search(str(case))]
    for case in chosen[:: options.every]:
        if (result := measure(case, framework, 6)) and result[0] >= SHORTEST:
            ratios[case] = result[1] / result[0]
    for case in [c for c, ratio in ratios.items() if ratio > LIMIT]:
        if not (result := measure(case, framework, 40)):
            continue
        eager, ours, is_native = result
        ratios[case] = ours / eager
        if ours > LIMIT * eager:
            losses += 1
            where = "native" if is_native else "framework"
            print(f"{ours / eager:6.2f}  {eager * 1e6:8.0f} us  {where:9}  {case}", flush=True)
    if not ratios:
        parser.error("no case was timed")
    mean = np.exp(np.mean(np.log(list(ratios.values()))))
    print(f"{losses} of {len(ratios)} cases lose; the geometric mean is {mean:.2f} of eager's time")
    return int(losses > 0)


if __name__ == "__main__":
    sys.exit(main())
