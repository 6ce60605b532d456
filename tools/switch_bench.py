"""Time unmodified programs with and without SOT_ENABLE=1, and compare what they print.

Each run is a new process with no kernel cache, timed from start to exit. Plain and translated runs
alternate, and the fastest of each counts. The `ranks` cases compare the logs of `sot run --nproc 2`
with those under SOT_DISABLE=1. "Allowed" is the most that a program of 2 s or more should take: 5%
and 0.15 s more than plain. The exit status is 1 if any numbers differ by more than rounding.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sot._site import child_variables

EXAMPLES = Path(__file__).resolve().parent / "examples" / "unmodified"
TOLERANCE = 1e-3
LIBRARIES = ("integrate", "optimize", "sparse", "signal", "sklearn", "pandas")
PROGRAMS = {
    "numpy": [f"{EXAMPLES}/reaction_diffusion.py"],
    "torch": [f"{EXAMPLES}/train_torch.py"],
    "paddle": [f"{EXAMPLES}/train_paddle.py"],
    "calls": [f"{EXAMPLES}/calls.py"],
    "calls-numpy": [f"{EXAMPLES}/calls.py", "--numpy"],
    "imports": ["-c", "import torch, transformers"],
    **{name: [f"{EXAMPLES}/libraries.py", name] for name in LIBRARIES},
    "ranks-torch": [f"{EXAMPLES}/train_torch.py", "300"],
    "ranks-paddle": [f"{EXAMPLES}/train_paddle.py", "300"],
}


def numbers(text: str) -> list[float]:
    """Read the lines that hold a number, among the frameworks' messages."""
    return [float(line) for line in text.splitlines() if line[:1].isdigit() and " " not in line]


def run(name: str, translated: bool) -> tuple[float, list[float]]:
    """Return the seconds that a case takes, and its output."""
    arguments, variables = PROGRAMS[name], child_variables() if translated else {}
    if name.startswith("ranks"):
        arguments = ["-m", "sot", "run", "--nproc=2", "--log-file=run.log", *arguments]
        variables = {"SOT_DISABLE": str(int(not translated))}
    environment = {**os.environ, "SOT_ENABLE": "0", "SOT_CACHE_DIR": "", **variables}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments],
            env=environment,
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        logs = "".join(log.read_text() for log in sorted(Path(folder).glob("run.rank*.log")))
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stdout}{done.stderr}")
    return seconds, numbers(logs or done.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bench-switch", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument(
        "--libraries",
        dest="only",
        action="store_const",
        const=LIBRARIES,
        help="only the programs that spend their time in SciPy, scikit-learn or pandas",
    )
    parser.add_argument("--repeat", type=int, default=3, help="default: %(default)s")
    options = parser.parse_args()
    print(f"{'program':14}{'plain':>9}{'sot':>9}{'allowed':>9}{'speedup':>9}{'difference':>12}")
    worst = 0.0
    for name in options.only:
        pairs = [(run(name, False), run(name, True)) for _ in range(options.repeat)]
        (plain, expected), (translated, actual) = map(min, zip(*pairs, strict=True))
        errors = [abs(a - b) / abs(a) for a, b in zip(expected, actual, strict=True)]
        difference = max(errors, default=0.0)
        worst = max(worst, difference)
        times = (
            f"{plain:8.2f}s{translated:8.2f}s{1.05 * plain + 0.15:8.2f}s{plain / translated:8.2f}x"
        )
        print(f"{name:14}{times}{difference:12.1e}", flush=True)
    return int(not worst <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
