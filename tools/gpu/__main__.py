"""Check the CUDA kernels on a GPU, and time them beside eager execution and Inductor.

It installs nothing, and ends within ten minutes. The exit status is 0 only if all has passed and
every target is met, and 2 without a GPU.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tools.bench.measure import Row
from tools.bench.process import run_child
from tools.bench.workloads import WORKLOADS
from tools.gpu.verdict import Finding, judge_bandwidth, judge_workloads
from tools.isolation import Crash, run_isolated

_ROOT = Path(__file__).resolve().parents[2]
#: The others are about the host's memory, or make errors that are fatal on a device.
_BEHAVIOUR = "aliasing autograd generation guards modules numerics randomness shapes"
_SECONDS_TO_CHECK, _SECONDS_IN_ALL = 170, 580


class Plan(NamedTuple):
    """How much is done, and where."""

    device: str
    behaviour: list[str]
    programs: int
    workloads: list[str]
    rival: str
    #: The rows of the tensors for bandwidth, and the seconds for each comparison of times.
    rows: int
    seconds: float


_GROUPS = ("fusion", "training", "decode")
_TIMED = [w.name for w in WORKLOADS.values() if w.framework == "torch" and w.group in _GROUPS]
_ON_GPU = Plan("cuda", _BEHAVIOUR.split(), 600, _TIMED, "inductor", 16_384, 1)
#: Inductor would take a minute to start.
_REHEARSAL = Plan("cpu", ["numerics"], 12, _TIMED[:1], "eager", 64, 0.05)


def _ask(question: str) -> str:
    """Run Python in a child, so that this process holds no device. Empty if that fails."""
    child = subprocess.run(
        [sys.executable, "-c", question], check=False, capture_output=True, text=True
    )
    return child.stdout.strip() if child.returncode == 0 else ""


def _pytest(subject: str, *arguments: str, under: tuple[str, ...] = ()) -> Finding:
    command = [*under, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    # A caching allocator would hide an access beyond a tensor.
    env = os.environ | ({"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if under else {})
    try:
        child = subprocess.run(
            command,
            check=False,
            cwd=_ROOT,
            env=env,
            capture_output=True,
            text=True,
            timeout=_SECONDS_TO_CHECK,
        )
    except subprocess.TimeoutExpired:
        return Finding(subject, False, f"over {_SECONDS_TO_CHECK} s")
    if child.returncode != 0:
        print(child.stdout, child.stderr, flush=True)
    return Finding(subject, child.returncode == 0, child.stdout.strip().rpartition("\n")[2])


def _tests(plan: Plan) -> Finding:
    files = [f"tests/behaviour/test_{name}_torch.py" for name in plan.behaviour]
    # That one's index is out of range, which would be the end of the device's context.
    options = f"--device={plan.device}", "--framework=torch", "-k", "not an_error_leaves_inference"
    return _pytest("PyTorch's tests", *options, "tests/cuda", *files)


def _sanitized() -> Finding:
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if tool is None:
        return Finding("compute-sanitizer", False, "not found; it comes with CUDA's toolkit")
    # It would count the failed allocation as an error, and a graph needs the caching allocator.
    chosen = "tests/cuda", "-k", "not out_of_memory and not a_graph"
    under = tool, "--error-exitcode=1", "--report-api-errors=no"
    return _pytest("compute-sanitizer", "--device=cuda", "--framework=torch", *chosen, under=under)


def _programs(plan: Plan) -> Finding:
    from tools.fuzz.check import Verdict
    from tools.fuzz.kinds import Case
    from tools.gpu import programs

    kinds = "tensors", "tensors", "gradients"
    jobs = [(Case(seed, kinds[seed % 3], "torch"), plan.device) for seed in range(plan.programs)]
    patience = _SECONDS_TO_CHECK / 2
    end, compared, native, failed = time.monotonic() + patience, 0, 0, 0
    for (case, _), outcome in run_isolated(programs.run, jobs, patience):
        verdict = (
            Verdict("\n".join(outcome), False, False) if isinstance(outcome, Crash) else outcome
        )
        if verdict:
            compared, native = compared + 1, native + verdict.ran_native
            if verdict.problem:
                failed += 1
                print(f"FAILED: {case}\n{verdict.problem}\n", flush=True)
        if time.monotonic() > end:
            break
    detail = f"{compared} compared, {native} ran kernels, {failed} differ"
    return Finding("generated programs", native > 0 and not failed, detail)


def _check(plan: Plan) -> list[Finding]:
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(_tests, plan), pool.submit(_programs, plan)]
        if plan.device == "cuda":
            jobs.append(pool.submit(_sanitized))
            if _ask("import paddle; assert paddle.is_compiled_with_cuda(); print(1)"):
                options = "--device=cuda", "--framework=paddle", "tests/cuda"
                jobs.append(pool.submit(_pytest, "Paddle's tests", *options))
            else:
                print("Paddle is NOT checked: no build of it for CUDA is installed.", flush=True)
        return [job.result() for job in jobs]


def _time(plan: Plan, end: float) -> list[Finding]:
    def measure(**request: object) -> Row:
        request |= {"device": plan.device, "seconds": plan.seconds}
        with tempfile.TemporaryDirectory(prefix="gpu-") as cache:
            left = max(end - time.monotonic(), 0)
            return run_child("tools.gpu.measure", request, "", Path(cache), left)

    def timed(name: str, engine: str) -> Row:
        row = measure(name=name, engine=engine)
        if row["status"] == "ok":
            print(
                f"{plan.device}: {name} under {engine}: {row['steady_us']:.0f} us, "
                f"{row['speedup']:.2f} times as fast as eager, {row['warmup_s']:.2f} s to warm up",
                flush=True,
            )
        return row

    bandwidth = judge_bandwidth(measure(rows=plan.rows))
    ours = {name: timed(name, "sot") for name in plan.workloads}
    rivals = {name: timed(name, plan.rival) for name in plan.workloads}
    return [bandwidth, *judge_workloads(ours, rivals)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev check-gpu", description=__doc__)
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="try this command's own logic, briefly, on the CPU; it says nothing of any GPU",
    )
    plan = _REHEARSAL if parser.parse_args().rehearse else _ON_GPU
    end = time.monotonic() + _SECONDS_IN_ALL
    if missing := [x for x in ("torch", "pytest") if not importlib.util.find_spec(x)]:
        parser.exit(2, f"{' and '.join(missing)} must be installed; `tools/dev test` does that\n")
    if not _ask("import sot._core; print(1)"):
        parser.exit(2, "sot is not built; run `tools/dev build` first\n")
    if plan is _REHEARSAL:
        print("A rehearsal on the CPU, with eager in Inductor's place. No figure is a GPU's.")
    elif name := _ask("import torch; print(torch.cuda.get_device_name())"):
        print(f"GPU: {name}")
    else:
        parser.exit(2, "PyTorch finds no GPU, so nothing was checked\n")
    os.environ.update(SOT_CUDA_KERNELS="1", SOT_CACHE_DIR="", CUDA_CACHE_DISABLE="1")

    checks, targets = _check(plan), _time(plan, end)
    for finding in checks if plan is _REHEARSAL else checks + targets:
        print(f"{'passed' if finding.passed else 'FAILED'}  {finding.subject}  {finding.detail}")
    if plan is not _REHEARSAL:
        return 0 if all(finding.passed for finding in checks + targets) else 1
    for finding in targets:
        print(f"on the CPU, and so not judged:  {finding.subject}  {finding.detail}")
    return 0 if all(x.passed for x in checks) and all(x.is_measured for x in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
