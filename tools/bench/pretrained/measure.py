"""Measures one job under one engine, as a process of its own."""

import importlib
import json
import resource
import sys
import time
from pathlib import Path
from typing import cast

import torch

from tools.bench.measure import Row, peak_rss_mb
from tools.bench.pretrained.jobs import JOBS, Case
from tools.bench.pretrained.peers import PEERS
from tools.bench.workload import Fn


def _prepare(case: Case, engine: str, *, trains: bool) -> Fn:
    if engine == "eager":
        return case.run
    if engine in PEERS:
        return cast(Fn, PEERS[engine](case))
    sot = importlib.import_module("sot")
    if engine == "switch":
        sot.enable()
    elif trains:
        return cast(Fn, sot.symbolic_translate(case.run))
    else:
        case.model.forward = sot.symbolic_translate(case.model.forward)
    return case.run


def measure(job: str, engine: str, passes: int) -> Row:
    """Give the least time for each input, and the results of the first and the last pass."""
    torch.manual_seed(0)
    case = JOBS[job].build()
    run = _prepare(case, engine, trains=JOBS[job].group == "training")
    torch.manual_seed(1)
    times: list[list[float]] = [[] for _ in case.inputs]
    results = []
    for number in range(passes):
        for own, item in zip(times, case.inputs, strict=True):
            start = time.perf_counter()
            result = run(item)
            own.append(time.perf_counter() - start)
            if number in (0, passes - 1):
                results.append(torch.as_tensor(result).flatten().tolist())
    steady = sum(map(min, times))
    return {
        "status": "ok",
        "steady_ms": steady / len(times) * 1e3,
        "warmup_s": max(sum(sum(own[:2]) for own in times) - 2 * steady, 0),
        "peak_mb": peak_rss_mb(resource.RUSAGE_SELF),
        "results": results,
    }


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(**json.loads(sys.argv[1]))))
