"""Measure sot and its peers against eager execution.

Every (workload, engine) pair runs in a new process with empty compile caches. Warm-up is the
compiler's import plus the first three calls. Speedup is the median ratio of short timing blocks
that alternate with eager. Results, and arguments after the call, are compared with eager on the
warm-up inputs and on new inputs after timing. The exit status is 1 when sot gave a wrong result,
failed or timed out.
"""

import argparse
import sys
from pathlib import Path

from tools.bench import report
from tools.bench.engines import ENGINES
from tools.bench.process import Settings, run_engine
from tools.bench.workload import Workload
from tools.bench.workloads import WORKLOADS

FAILURES = ("wrong", "failed", "timeout")


def labels(workload: Workload) -> set[str]:
    return {workload.name, workload.framework, workload.group}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=[], help="names, groups or frameworks; any match selects")
    add("--engines", default=",".join(ENGINES), help="default: %(default)s")
    add("--json", type=Path, help="write the results here")
    add("--warm-cache", action="store_true", help="also time a restart on the cache")
    add("--settle", type=float, default=1.0, help="seconds of calls before timing")
    add("--seconds", type=float, default=1.5, help="seconds of timing")
    add("--timeout", type=float, default=600.0, help="seconds allowed per process")
    options = parser.parse_args()
    options.engines = options.engines.split(",")
    if unknown := set(options.engines) - ENGINES.keys():
        parser.error(f"unknown engines: {', '.join(sorted(unknown))}")
    if unknown := set(options.only).difference(*map(labels, WORKLOADS.values())):
        parser.error(f"no workload matches {', '.join(sorted(unknown))}: {' '.join(WORKLOADS)}")
    return options


def main() -> int:
    options = parse_options()
    settings = Settings(options.settle, options.seconds, options.timeout, options.warm_cache)
    pairs = [
        (workload, engine)
        for workload in WORKLOADS.values()
        if not options.only or labels(workload).intersection(options.only)
        for engine in options.engines
        if ENGINES[engine].applies_to(workload)
    ]
    if not pairs:
        sys.exit("none of these engines runs these workloads")

    rows = []
    print(report.HEADER)
    for workload, engine in pairs:
        rows.append(run_engine(workload, engine, settings))
        print(report.format_row(rows[-1]), flush=True)
        if options.json:  # After every row, so that an interrupted run keeps its results.
            options.json.write_text(report.to_json(rows))
    print("\ngeometric means", *map(report.format_mean, report.geometric_means(rows)), sep="\n")
    return int(any(row["engine"] == "sot" and row["status"] in FAILURES for row in rows))


if __name__ == "__main__":
    sys.exit(main())
