"""Time pretrained models eagerly, wrapped by sot, under its global switch, and under its peers.

Each job and engine runs in a new process with empty compile caches. A time is the mean, over the
job's inputs, of the least that each took. Warm-up is what the first two passes took beyond that.
The exit status is 1 when sot gave a wrong result, failed or timed out.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from tabulate import tabulate

from tools.bench.measure import Row
from tools.bench.pretrained.jobs import JOBS
from tools.bench.process import run_child
from tools.bench.report import describe_machine

OURS = ("sot", "switch")
PEERS = tuple(dict.fromkeys(peer for job in JOBS.values() for peer in job.peers))
Results = dict[str, dict[str, Row]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench pretrained", description=__doc__)
    labels = [*JOBS, *dict.fromkeys(job.group for job in JOBS.values())]
    add = parser.add_argument
    add("--only", nargs="+", choices=labels, default=list(JOBS), help="jobs or groups")
    add("--engines", nargs="+", choices=OURS + PEERS, default=OURS + PEERS, help="beside eager")
    add("--passes", type=int, default=6, help="over each job's inputs, warm-up included")
    add("--json", type=Path, help="write the results here")
    add("--timeout", type=float, default=900.0, help="seconds allowed per process")
    options = parser.parse_args()
    if options.passes < 3:
        parser.error("--passes must be at least 3")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"cannot write {options.json}: there is no such folder")
    return options


def difference(actual: list[float], expected: list[float]) -> float:
    """Give the share of tokens that differ, or else the largest error over the largest element."""
    if len(actual) != len(expected):
        return np.inf
    errors = np.abs(np.subtract(actual, expected))
    if errors.dtype.kind == "i":
        return float(np.mean(errors != 0))
    return float(np.nan_to_num(errors.max() / np.abs(expected).max(), nan=np.inf))


def judge(row: Row, eager: Row, tolerance: float | None) -> Row:
    """Add the speedup. A peer has no tolerance, since it may have its own arithmetic and draws."""
    figures = {key: value for key, value in row.items() if key != "results"}
    if row["status"] != "ok":
        return figures
    if eager["status"] != "ok":
        return {"status": "failed", "detail": "there is no eager run to compare it with"}
    worst = max(map(difference, row["results"], eager["results"]))
    if tolerance is not None and worst > tolerance:
        return {"status": "wrong", "detail": f"it differs from eager by {worst:.2g}"}
    return figures | {"speedup": eager["steady_ms"] / row["steady_ms"], "difference": worst}


def run_job(name: str, options: argparse.Namespace) -> dict[str, Row]:
    job, rows = JOBS[name], {}
    for engine in ["eager", *(e for e in OURS + job.peers if e in options.engines)]:
        request = {"job": name, "engine": engine, "passes": options.passes}
        with tempfile.TemporaryDirectory(prefix="bench-") as cache:
            rows[engine] = run_child(
                "tools.bench.pretrained.measure", request, engine, Path(cache), options.timeout
            )
    return {
        engine: judge(row, rows["eager"], job.tolerance if engine in OURS else None)
        for engine, row in rows.items()
    }


def describe(name: str, engine: str, row: Row) -> str:
    if row["status"] != "ok":
        return f"{name:16}{engine:12}{row['status']}: {row['detail']}"
    return (
        f"{name:16}{engine:12}{row['steady_ms']:8.1f} ms {row['speedup']:6.2f}x  warm-up"
        f" {row['warmup_s']:5.1f} s  {row['peak_mb']:5.0f} MB  differs by {row['difference']:.0e}"
    )


def means(results: Results) -> str:
    """Lay out the geometric mean of each group, for the engines that ran all of its jobs."""
    groups: dict[str, list[dict[str, Row]]] = {}
    for name, rows in results.items():
        groups.setdefault(JOBS[name].group, []).append(rows)

    def mean(jobs: list[dict[str, Row]], engine: str) -> float | None:
        speedups = [rows.get(engine, {}).get("speedup", 0) for rows in jobs]
        return statistics.geometric_mean(speedups) if all(speedups) else None

    table = [[group, *(mean(jobs, e) for e in OURS + PEERS)] for group, jobs in groups.items()]
    return tabulate(table, ["speedup over eager", *OURS, *PEERS], floatfmt=".2f")


def main() -> int:
    options = parse_options()
    results: Results = {}
    for name in (name for name, job in JOBS.items() if {name, job.group} & set(options.only)):
        results[name] = run_job(name, options)
        print(*(describe(name, *pair) for pair in results[name].items()), sep="\n", flush=True)
        if options.json:  # After every job, so that an interrupted run keeps its results.
            saved = {"machine": describe_machine(), "results": results}
            options.json.write_text(json.dumps(saved, indent=2) + "\n")
    print("\n" + means(results))
    ours = [rows[engine] for rows in results.values() for engine in OURS if engine in rows]
    return int(any(row["status"] != "ok" for row in ours))


if __name__ == "__main__":
    sys.exit(main())
