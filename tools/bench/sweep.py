"""Sweep calls over dtypes, layouts, sizes and axes, and list where sot is slower than eager.

Each call is timed alone and with `+ 1` after it, which makes a region of it even where the call
alone would be left to the framework. A time is the least of several blocks that alternate with
eager's. A case is listed only if it still loses when it is timed again at the end, on new arrays.
The exit status is 1 if there is one.
"""

import argparse
import importlib
import itertools
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import sot
from tools.heap import keep_freed_memory

#: What a case may take, as a multiple of eager's time.
LIMIT = 1.05
#: Shorter calls are all overhead, which `tools/dev bench` measures.
SHORTEST = 5e-6
#: On one thread, CPU time is the same thing with less noise.
CLOCK = time.thread_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter

FLOATS = ("float32", "float64")
INTEGERS = ("uint8", "int32", "int64")
SHAPES = ((128, 128), (1024, 1024), (65536, 6), (6, 65536))
LAYOUTS = {"dense": "x", "transposed": "x.T", "every other": "x[:, ::2]"}

#: `m` is the framework, `x` and `y` are matrices, `v` is as long as a row, `i` numbers some rows,
#: `k` is a number that changes, and `AXIS` stands for each axis and for both.
EXPRESSIONS = {
    FLOATS: """
        m.exp(x); m.log(x); m.log1p(x); m.sqrt(x); m.sin(x); m.sin(x * 1e6); m.tan(x); m.tanh(x);
        m.atan(x); m.asin(x); m.sinh(x); m.floor(x); m.atan2(x, y); m.hypot(x, y); x ** y; x ** 3;
        x / y; x % y; x // y; x.mean(AXIS); x.var(AXIS); x.std(AXIS); x.prod(AXIS); x @ v;
        x[:, 0] @ x; x[:4] @ x.T; (z := x[:512, :512]).T @ z; m.outer(v[:512], v[:512])
    """,
    INTEGERS: "x // k; x % k; x // (y + 1); x >> 2; x & y",
    FLOATS + INTEGERS: """
        x + y; x * v; m.maximum(x, y); m.where(x > y, x, y); m.clip(x, 1, 9); abs(x); x[i];
        x[:, i % 3]; x.sum(AXIS); m.amax(x, AXIS); x.argmax(AXIS); (x > y).argmax(AXIS);
        (x > y).sum(AXIS); x.cumsum(0); x.cumsum(1); m.roll(x, 1, 1); m.tril(x);
        m.stack([x, y], -1);
        m.concatenate([x, y], 1); m.flip(x, (1,)); x.reshape(-1); m.zeros_like(x); m.tile(x, (1, 2))
    """,
    ("bool",): "x.any(AXIS); x.all(AXIS); x.argmax(AXIS); x.sum(AXIS); x & y; m.where(x, 1.0, 2.0)",
}


class Case(NamedTuple):
    expression: str
    dtype: str
    shape: tuple[int, int]
    layout: str

    def __str__(self) -> str:
        return f"{self.expression}  [{self.dtype} {self.shape[0]}x{self.shape[1]} {self.layout}]"


def cases() -> Iterator[Case]:
    for dtypes, text in EXPRESSIONS.items():
        for template in map(str.strip, text.split(";")):
            calls = dict.fromkeys(template.replace("AXIS", axis) for axis in ("0", "1", "None"))
            for call, *rest in itertools.product(calls, dtypes, SHAPES, LAYOUTS):
                yield Case(call, *rest)
                yield Case(f"({call}) + 1", *rest)


def arguments_of(case: Case, framework: Any) -> tuple[Any, ...]:
    convert = getattr(framework, "to_tensor", None) or framework.asarray
    random = np.random.default_rng(0)
    rows, columns = case.shape
    stored = {"transposed": (columns, rows), "every other": (rows, 2 * columns)}

    def make(shape: tuple[int, ...]) -> Any:
        values: Any = random.uniform(0.1, 0.9, shape)
        if case.dtype not in FLOATS:
            values = values > 0.5 if case.dtype == "bool" else values * 100
        return convert(values.astype(case.dtype))

    shape = stored.get(case.layout, case.shape)
    x, y = (eval(LAYOUTS[case.layout], {"x": make(shape)}) for _ in range(2))
    return x, y, make((columns,)), convert(random.integers(0, rows, 256))


def seconds(function: Callable[..., Any], arguments: tuple[Any, ...], calls: int) -> float:
    start = CLOCK()
    for call in range(calls):
        function(*arguments, 3 + call % 2)
    return (CLOCK() - start) / calls


def measure(case: Case, framework: Any, attempts: int) -> tuple[float, float, bool] | None:
    """Return eager's time, sot's, and whether native code ran; None if eager refuses it."""
    eager = eval(f"lambda x, y, v, i, k: {case.expression}", {"m": framework})
    arguments = arguments_of(case, framework)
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
    for case in [c for c in cases() if options.match.search(str(c))][:: options.every]:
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
