"""Times one workload under one engine on a device. Runs as a process of its own."""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import sot
from tools.bench import measure
from tools.bench.engines import ENGINES
from tools.bench.measure import Row
from tools.bench.workload import Fn
from tools.bench.workloads import WORKLOADS
from tools.snapshot import MismatchError, compare, snapshot

#: Each reads one tensor and writes another, and all else that it moves is small.
STREAMING: dict[str, Fn] = {
    "elementwise": lambda x: (x * 2 + 1).relu() * x,
    "softmax": lambda x: (x * 0.125).softmax(-1),
    "layer norm": lambda x: torch.nn.functional.layer_norm(x + 1, x.shape[-1:]),
    "RMS norm": lambda x: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6),
}
_COLUMNS = 4096


def _wait() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


class Timer(measure.Timer):
    """A block ends when the device has done its work."""

    def _seconds_per_call(self) -> float:
        start = time.perf_counter()
        super()._seconds_per_call()
        _wait()
        return (time.perf_counter() - start) / self.count


def _race(first: Timer, second: Timer, seconds: float) -> Row:
    for timer in first, second:
        timer.settle(seconds / 4)
    return measure.alternate(first, second, seconds)


def _ran_kernels(device: str, call: Fn, *args: Any) -> bool:
    with sot.profile() as profile:
        call(*args)
    return any(kernel.device == device for kernel in profile.kernels)


def bandwidth(device: str, rows: int, seconds: float) -> Row:
    """Give each kernel's rate as a share of a copy's, on tensors that should exceed the caches."""
    x = torch.randn(rows, _COLUMNS, device=device)
    shares, copy = {}, Timer(torch.empty_like(x).copy_, (x,))
    for name, function in STREAMING.items():
        translated = sot.symbolic_translate(function)
        for _ in range(3):
            torch.testing.assert_close(translated(x), function(x))
        if not _ran_kernels(device, translated, x):
            raise MismatchError(f"{name} ran no kernel of sot's")
        copy.times.clear()
        row = _race(copy, Timer(translated, (x,)), seconds)
        shares[name] = row["speedup"]
    return {"status": "ok", "shares": shares, "copy_gb_s": 2 * x.nbytes / row["eager_us"] / 1e3}


def workload(device: str, name: str, engine: str, seconds: float) -> Row:
    """Warm up, check against eager, and time in turns with it."""
    with torch.device(device):
        case, reference = WORKLOADS[name].build(), WORKLOADS[name].build()

    def arguments(seed: int) -> Any:
        return tree_map_only(torch.Tensor, lambda x: x.to(device), case.make_args(seed))

    # Eager goes first, so that neither engine's warm-up includes the start of CUDA's libraries.
    eager = reference.driven(reference.fn)
    expected = [measure.observe(eager, arguments(seed)) for seed in measure.WARMUP_SEEDS]
    start = time.perf_counter()
    module = importlib.import_module(ENGINES[engine].module or "torch")
    call = case.driven(ENGINES[engine].variants["default"](module, case.fn))
    warmup = time.perf_counter() - start
    for seed, wanted in zip(measure.WARMUP_SEEDS, expected, strict=True):
        args = arguments(seed)
        start = time.perf_counter()
        result = call(*args)
        _wait()
        warmup += time.perf_counter() - start
        compare(snapshot(result, args), wanted, f"call {seed + 1}")

    base, own = (Timer(each, arguments(measure.TIMING_SEED)) for each in (eager, call))
    row = {"status": "ok", "warmup_s": warmup, **_race(base, own, seconds)}
    return row | {"native": _ran_kernels(device, call, *arguments(measure.TIMING_SEED))}


def main(request: str, output: str) -> None:
    """Take the arguments of `workload` or `bandwidth` as JSON, and write its row to a file."""
    arguments = json.loads(request)
    row = measure.attempt(workload if "name" in arguments else bandwidth, **arguments)
    Path(output).write_text(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
