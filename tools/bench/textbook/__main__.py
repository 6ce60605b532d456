"""Time textbook NumPy kernels as they are, translated by sot, and compiled by Numba's njit.

Each kernel and mode runs in a new process with empty compile caches, on new copies of the
arguments. A steady time is that of the fastest call. Warm-up is what the compiler's import and the
first three calls take beyond three steady calls. A ratio such as sot/Numba is one of speeds. The
exit status is 1 when sot gave a wrong result, failed or timed out.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from tools.bench.measure import Row
from tools.bench.process import run_child
from tools.bench.report import describe_machine
from tools.bench.textbook import KERNELS, table
from tools.bench.textbook.kernel import Kernel
from tools.bench.textbook.measure import MODES, measure


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench loops", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=[], help="kernels, or the styles arrays, slices and scalars")
    add("--modes", nargs="+", choices=MODES, help="default: all; with --quick, numpy and sot")
    add("--quick", action="store_true", help="use this process and its caches, and few calls")
    add("--cpu-time", action="store_true", help="count processor time, as a busy machine needs")
    add("--load", type=Path, metavar="JSON", help="take the modes that do not run from here")
    add("--json", type=Path, help="write the results here")
    add("--seconds", type=float, help="seconds of timing; default: 0.5, or 0.05 with --quick")
    add("--timeout", type=float, default=600.0, help="seconds allowed per process")
    options = parser.parse_args()
    options.modes = options.modes or (MODES[:2] if options.quick else MODES)
    if options.seconds is None:
        options.seconds = 0.05 if options.quick else 0.5
    labels = {name: {name, kernel.style} for name, kernel in KERNELS.items()}
    if unknown := set(options.only).difference(*labels.values()):
        parser.error(f"no kernel matches {', '.join(sorted(unknown))}: {' '.join(KERNELS)}")
    options.kernels = [name for name in KERNELS if labels[name] & set(options.only or KERNELS)]
    if options.json and not options.json.parent.is_dir():
        parser.error(f"cannot write {options.json}: there is no such folder")
    return options


def load(path: Path) -> table.Results:
    try:
        saved = json.loads(path.read_text())["results"]
        return {name: dict(modes) for name, modes in saved.items() if name in KERNELS}
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load {path}: {error}")
    except (KeyError, TypeError, AttributeError):
        sys.exit(f"cannot load {path}: it holds no results of these kernels")


def run(kernel: Kernel, mode: str, options: argparse.Namespace) -> Row:
    request: Row = {
        "kernel": kernel.name,
        "mode": mode,
        "size": kernel.size,
        "seconds": options.seconds,
        "cpu_time": options.cpu_time,
    }
    if options.quick:
        return measure(**request)
    with tempfile.TemporaryDirectory(prefix="bench-") as cache:
        return run_child(measure.__module__, request, mode, Path(cache), options.timeout)


def main() -> int:
    options = parse_options()
    results = load(options.load) if options.load else {}
    machine = describe_machine() | {"cpu_time": options.cpu_time, "quick": options.quick}
    print(table.HEADER)
    for name in options.kernels:
        rows = {mode: run(KERNELS[name], mode, options) for mode in options.modes}
        results[name] = results.get(name, {}) | rows
        print(table.format_kernel(name, results[name]), flush=True)
        if options.json:  # After every kernel, so that an interrupted run keeps its results.
            means = table.geometric_means(results)
            saved = {"machine": machine, "results": results, "geomeans": means}
            options.json.write_text(json.dumps(saved, indent=2) + "\n")
    chosen = {name: results[name] for name in options.kernels}
    print("\n" + table.format_means(chosen))
    return int(any(modes["sot"]["status"] != "ok" for modes in chosen.values() if "sot" in modes))


if __name__ == "__main__":
    sys.exit(main())
