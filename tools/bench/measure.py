"""Measures one workload under one engine. Runs as a process of its own; see `process`."""

import importlib
import importlib.util
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.bench.engines import ENGINES
from tools.bench.workload import Fn
from tools.bench.workloads import WORKLOADS
from tools.snapshot import MismatchError, Snapshot, compare, snapshot
from tools.text import describe_error

Row = dict[str, Any]

WARMUP_SEEDS = (0, 1, 2)
TIMING_SEED = 3
FRESH_SEEDS = (4, 5)
BLOCK_SECONDS = 0.02
EAGER_SETTLE_SECONDS = 0.2
MIN_ROUNDS = 7


def page_faults() -> int:
    """Count minor page faults so far; on large arrays they can outweigh the arithmetic."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def peak_rss_mb(who: int) -> float:
    """Return the peak resident size of this process or of its largest child."""
    return resource.getrusage(who).ru_maxrss / 1024


@dataclass
class Timer:
    """Times one callable in blocks of about BLOCK_SECONDS."""

    call: Fn
    args: tuple[Any, ...]
    count: int = 1
    times: list[float] = field(default_factory=list)
    faults: int = 0

    def _seconds_per_call(self) -> float:
        call, args = self.call, self.args
        start = time.perf_counter()
        for _ in range(self.count):
            call(*args)
        return (time.perf_counter() - start) / self.count

    def settle(self, seconds: float) -> None:
        """Keep calling for a while, and learn how many calls fill a block."""
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            fits = int(BLOCK_SECONDS / self._seconds_per_call())
            self.count = max(1, min(fits, self.count * 10))

    def time_block(self) -> None:
        before = page_faults()
        self.times.append(self._seconds_per_call())
        self.faults += page_faults() - before

    def faults_per_call(self) -> float:
        return self.faults / (len(self.times) * self.count)


def alternate(eager: Timer, own: Timer, seconds: float) -> Row:
    """Time in turns, so that a change in the machine's load affects both alike."""
    end = time.perf_counter() + seconds
    while len(own.times) < MIN_ROUNDS or time.perf_counter() < end:
        eager.time_block()
        own.time_block()
    ratios = [base / taken for base, taken in zip(eager.times, own.times, strict=True)]
    return {
        "steady_us": statistics.median(own.times) * 1e6,
        "eager_us": statistics.median(eager.times) * 1e6,
        "speedup": statistics.median(ratios),
        "rounds": len(ratios),
        "faults_per_call": own.faults_per_call(),
        "eager_faults_per_call": eager.faults_per_call(),
    }


def capture_counts(engine: str, compiled: Fn) -> Row:
    """Ask the engine how much of the workload it captured."""
    if engine == "sot":
        stats = sys.modules["sot"].stats(compiled)
        names = ("graphs", "graph_breaks", "fallbacks", "ops", "native_ops", "kernels")
        return {name: getattr(stats, name) for name in names}
    if ENGINES[engine].module != "torch":
        return {}
    counters = importlib.import_module("torch._dynamo.utils").counters
    row = {
        "graphs": counters["stats"]["unique_graphs"],
        "graph_breaks": sum(counters["graph_break"].values()),
    }
    if engine.startswith("inductor"):
        isa = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
        row["vector_isa"] = str(isa) if isa else None
    return row


def observe(call: Fn, args: tuple[Any, ...]) -> Snapshot:
    return snapshot(call(*args), args)


def measure(workload: str, engine: str, variant: str, settle: float, seconds: float) -> Row:
    """Warm up, check, time in alternation with eager unless `seconds` is 0, and check again."""
    module_name = ENGINES[engine].module
    for name in filter(None, (WORKLOADS[workload].framework, module_name)):
        if importlib.util.find_spec(name) is None:
            return {"status": "not installed", "detail": name}
    case = WORKLOADS[workload].build()
    first_args = [case.make_args(seed) for seed in WARMUP_SEEDS]

    start = time.perf_counter()
    module = importlib.import_module(module_name) if module_name else None
    compiled = ENGINES[engine].variants[variant](module, case.fn)
    call = case.driven(compiled)
    warmup = time.perf_counter() - start
    first_results = []
    for args in first_args:
        start = time.perf_counter()
        result = call(*args)
        warmup += time.perf_counter() - start
        first_results.append(snapshot(result, args))

    own_timer = Timer(call, case.make_args(TIMING_SEED))
    own_timer.settle(settle)
    row: Row = {
        "status": "ok",
        "warmup_s": warmup,
        "peak_rss_mb": peak_rss_mb(resource.RUSAGE_SELF),
        "child_rss_mb": peak_rss_mb(resource.RUSAGE_CHILDREN),
    }

    # A second build, so that nothing the engine did to the first can reach eager.
    reference = WORKLOADS[workload].build()
    eager = reference.driven(reference.fn)
    for seed, actual in zip(WARMUP_SEEDS, first_results, strict=True):
        compare(actual, observe(eager, reference.make_args(seed)), f"call {seed + 1}")
    if seconds == 0:
        return row

    eager_timer = Timer(eager, reference.make_args(TIMING_SEED))
    eager_timer.settle(EAGER_SETTLE_SECONDS)
    row |= alternate(eager_timer, own_timer, seconds)

    for seed in FRESH_SEEDS:
        expected = observe(eager, reference.make_args(seed))
        compare(observe(call, case.make_args(seed)), expected, "after timing")
    return row | capture_counts(engine, compiled)


def attempt(measurement: Callable[..., Row], /, *args: Any, **kwargs: Any) -> Row:
    """Return the measurement's row, or one that says how it failed."""
    try:
        return measurement(*args, **kwargs)
    except MismatchError as error:
        return {"status": "wrong", "detail": str(error)}
    except Exception as error:  # Any failure of an engine is a result.
        return {"status": "failed", "detail": describe_error(error)}


def main(request: str, output: str) -> None:
    """Take the arguments of `measure` as JSON, and write its row to a file."""
    row = attempt(measure, **json.loads(request))
    Path(output).write_text(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
