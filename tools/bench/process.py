"""Runs each measurement in a new process with empty compile caches."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tools.bench.engines import ENGINES
from tools.bench.measure import Row
from tools.bench.workload import MODEL_GROUPS, Workload
from tools.text import one_line

# These would pin BLAS to the kernels of another processor.
DROPPED_ENV = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# TMPDIR is here because Inductor keeps precompiled headers under it.
CACHE_ENV = ("TORCHINDUCTOR_CACHE_DIR", "SOT_CACHE_DIR", "NUMBA_CACHE_DIR", "TMPDIR")


class Settings(NamedTuple):
    """The command line's options that apply to each measurement."""

    settle: float
    seconds: float
    timeout: float
    warm_cache: bool


def environment(engine: str, cache: Path) -> dict[str, str]:
    """Return the child's environment, with its compile caches under `cache`."""
    env = {key: value for key, value in os.environ.items() if key not in DROPPED_ENV}
    # The folders are numbered because the paths of sockets under TMPDIR must stay short.
    for index, key in enumerate(CACHE_ENV):
        (cache / str(index)).mkdir(exist_ok=True)
        env[key] = str(cache / str(index))
    sleef = Path(sys.prefix, "lib", "libsleef.so.3")
    if engine.startswith("inductor") and sleef.exists():
        # With conda-forge's PyTorch, Inductor's SIMD probe cannot find this library and
        # silently falls back to scalar code, which would flatter its rivals.
        env["LD_PRELOAD"] = f"{sleef} {env.get('LD_PRELOAD', '')}".strip()
    return env


def run_child(module: str, request: Row, engine: str, cache: Path, timeout: float) -> Row:
    """Have a module measure in a child. A crash or a hang becomes the row's status."""
    output, log = cache / "row.json", cache / "log.txt"
    output.unlink(missing_ok=True)
    command = [sys.executable, "-m", module, json.dumps(request), str(output)]
    env = environment(engine, cache)
    with log.open("w") as stream:
        child = subprocess.Popen(
            command, env=env, stdout=stream, stderr=stream, start_new_session=True
        )
    try:
        status = child.wait(timeout)
    except subprocess.TimeoutExpired:
        return {"status": "timeout", "detail": f"over {timeout:g} s"}
    finally:
        # The group holds only this child and the compilers that it started.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    if status != 0 or not output.exists():
        tail = one_line(log.read_text(errors="replace"))[-300:]
        return {"status": "failed", "detail": f"exit status {status}: {tail}"}
    return dict(json.loads(output.read_text()))


def spawn(workload: str, engine: str, variant: str, cache: Path, settings: Settings) -> Row:
    request = {
        "workload": workload,
        "engine": engine,
        "variant": variant,
        "settle": settings.settle,
        "seconds": settings.seconds,
    }
    return run_child("tools.bench.measure", request, engine, cache, settings.timeout)


def run_variant(workload: Workload, engine: str, variant: str, settings: Settings) -> Row:
    """Measure from empty caches, and then a model's warm-up from the caches that this leaves."""
    restarts = engine != "eager" and (
        settings.warm_cache or (workload.group in MODEL_GROUPS and engine in ("sot", "inductor"))
    )
    with tempfile.TemporaryDirectory(prefix="bench-") as cache:
        row = spawn(workload.name, engine, variant, Path(cache), settings)
        if not restarts or row["status"] != "ok":
            return row
        untimed = settings._replace(settle=0, seconds=0)
        again = spawn(workload.name, engine, variant, Path(cache), untimed)
    if again["status"] != "ok":
        return again | {"detail": f"with a warm cache: {again['detail']}"}
    return row | {"cached_warmup_s": again["warmup_s"]}


def run_engine(workload: Workload, engine: str, settings: Settings) -> Row:
    """Measure every variant of an engine and keep the fastest correct one."""
    rows = [
        {"variant": variant, **run_variant(workload, engine, variant, settings)}
        for variant in ENGINES[engine].variants
    ]
    return {
        "workload": workload.name,
        "framework": workload.framework,
        "group": workload.group,
        "engine": engine,
        **min(rows, key=lambda row: row.get("steady_us", float("inf"))),
    }


def run_scaling(settings: Settings) -> list[Row]:
    """Run `scaling` in a child, on one thread and with no disk cache."""
    env = os.environ | {"SOT_CACHE_DIR": "", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        output = Path(folder, "rows.json")
        command = [sys.executable, "-m", "tools.bench.scaling", str(output)]
        subprocess.run(command, env=env, timeout=settings.timeout, check=True)
        return list(json.loads(output.read_text()))
