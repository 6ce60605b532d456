"""Measures one kernel in one mode, usually as a process of its own."""

import copy
import importlib
import importlib.util
import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tools.bench.measure import Row, attempt, capture_counts
from tools.bench.textbook import KERNELS
from tools.bench.textbook.kernel import Kernel
from tools.bench.workload import Fn
from tools.snapshot import Snapshot, compare, snapshot

MODES = ("numpy", "sot", "numba")
WARMUP_CALLS = 3
MIN_CALLS = 2


def _compiled(kernel: Kernel, mode: str) -> Any:
    module = importlib.import_module(mode)
    if mode == "sot":
        return module.symbolic_translate(kernel.function)
    warnings.simplefilter("ignore", module.NumbaPerformanceWarning)
    for helper in kernel.helpers:
        module.extending.register_jitable(helper)
    return module.njit(kernel.function)


def _observed(result: Any, arguments: tuple[Any, ...], mode: str) -> Snapshot:
    # A generator's next number stands for its state.
    after = [each.random() if isinstance(each, np.random.Generator) else each for each in arguments]
    leaves = snapshot(result, after)
    if mode == "numba":  # It returns Python's scalars for NumPy's.
        return {where: leaf._replace(library="") for where, leaf in leaves.items()}
    return leaves


def _measure(kernel: Kernel, mode: str, size: int, seconds: float, cpu_time: bool) -> Row:
    clock = time.process_time if cpu_time else time.perf_counter
    inputs = kernel.arguments(size)

    def run(function: Fn) -> tuple[float, Any, tuple[Any, ...]]:
        arguments = copy.deepcopy(inputs)
        start = clock()
        result = function(*arguments)
        return clock() - start, result, arguments

    def best(function: Fn) -> float:
        end, times = clock() + seconds, [run(function)[0] for _ in range(MIN_CALLS)]
        while clock() < end:
            times.append(run(function)[0])
        return min(times)

    if mode == "numpy":
        return {"status": "ok", "steady_ms": best(kernel.function) * 1e3}

    expected = _observed(*run(kernel.function)[1:], mode)
    start = clock()
    function = _compiled(kernel, mode)
    warmup = clock() - start
    for call in range(WARMUP_CALLS):
        taken, result, arguments = run(function)
        warmup += taken
        compare(_observed(result, arguments, mode), expected, f"call {call + 1}")
    steady = best(function)

    inputs = kernel.arguments(size, seed=1)
    actual, expected = (_observed(*run(each)[1:], mode) for each in (function, kernel.function))
    compare(actual, expected, "on new inputs")
    figures = {"steady_ms": steady * 1e3, "warmup_s": max(warmup - WARMUP_CALLS * steady, 0)}
    return {"status": "ok", **figures, **capture_counts(mode, function)}


def measure(kernel: str, mode: str, size: int, seconds: float, cpu_time: bool) -> Row:
    """Warm up, time for `seconds`, and check against NumPy before and after."""
    if importlib.util.find_spec(mode) is None:
        return {"status": "not installed", "detail": mode}
    return attempt(_measure, KERNELS[kernel], mode, size, seconds, cpu_time)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(**json.loads(sys.argv[1]))))
