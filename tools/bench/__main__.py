"""Measure sot and its peers against eager execution, and judge the targets.

Every (workload, engine) pair runs in a new process with empty compile caches. Warm-up is the
compiler's import plus the first three calls. Short timing blocks alternate with eager's, and a
speedup is against the least time that eager took in any process of the run. Results, and arguments
after the call, are compared with eager on the warm-up inputs and on new inputs after timing. The
exit status is 1 when sot gave a wrong result, failed or timed out.
"""

import argparse
import itertools
import subprocess
import sys
from pathlib import Path

from tools.bench import markdown, report
from tools.bench.engines import ENGINES
from tools.bench.process import Settings, run_engine, run_scaling
from tools.bench.report import Report
from tools.bench.workload import Workload
from tools.bench.workloads import WORKLOADS

FAILURES = ("wrong", "failed", "timeout")
SCALING = "scaling"
#: No target refers to the others.
USUAL_ENGINES = [name for name in ENGINES if name != "dynamo"]


def labels(workload: Workload) -> set[str]:
    return {workload.name, workload.framework, workload.group}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=[], help=f"names, groups, frameworks or '{SCALING}'")
    add("--engines", help=f"any of {','.join(ENGINES)}; default: {','.join(USUAL_ENGINES)}")
    add(
        "--load",
        type=Path,
        nargs="+",
        default=[],
        metavar="JSON",
        help="start from these results; only what --only or --engines names is measured again",
    )
    add("--json", type=Path, help="write the results here")
    add("--markdown", type=Path, help="write tables here")
    add("--chart", type=Path, help="draw a chart here, such as docs/performance.svg")
    add("--warm-cache", action="store_true", help="time a restart for functions too, as for models")
    add("--settle", type=float, default=1.0, help="seconds of calls before timing")
    add("--seconds", type=float, default=1.5, help="seconds of timing")
    add("--timeout", type=float, default=600.0, help="seconds allowed per process")
    options = parser.parse_args()
    options.measures = bool(options.only or options.engines or not options.load)
    options.engines = options.engines.split(",") if options.engines else USUAL_ENGINES
    if unknown := set(options.engines) - ENGINES.keys():
        parser.error(f"unknown engines: {', '.join(sorted(unknown))}")
    if unknown := set(options.only).difference([SCALING], *map(labels, WORKLOADS.values())):
        parser.error(f"no workload matches {', '.join(sorted(unknown))}: {' '.join(WORKLOADS)}")
    if options.seconds <= 0:
        parser.error("--seconds must be positive")
    for path in filter(None, (options.json, options.markdown, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no such folder")
    return options


def measure(options: argparse.Namespace, results: Report) -> None:
    settings = Settings(options.settle, options.seconds, options.timeout, options.warm_cache)
    pairs = [
        (workload, engine)
        for workload in WORKLOADS.values()
        if not options.only or labels(workload).intersection(options.only)
        for engine in options.engines
        if ENGINES[engine].applies_to(workload)
    ]
    scales = SCALING in options.only or (not options.only and "sot" in options.engines)
    if not pairs and not scales:
        sys.exit("none of these engines runs these workloads")
    results.machine = report.describe_machine()
    if pairs:
        print(report.HEADER)
    for workload, its_pairs in itertools.groupby(pairs, key=lambda pair: pair[0]):
        engines = [engine for _, engine in its_pairs]
        for engine in engines:
            results.add([run_engine(workload, engine, settings)])
            if options.json:  # After every row, so that an interrupted run keeps its results.
                results.save(options.json)
        # Only now is eager's least time known.
        for row in results.results:
            if row["workload"] == workload.name and row["engine"] in engines:
                print(report.format_row(row), flush=True)
    if scales:
        try:
            results.scaling = run_scaling(settings)
        except subprocess.SubprocessError as error:
            results.scaling = []
            print(f"{SCALING} failed: {error}", file=sys.stderr)


def main() -> int:
    options = parse_options()
    results = Report()
    for path in options.load:
        try:
            results.load(path)
        except (OSError, ValueError) as error:
            sys.exit(f"cannot load {path}: {error}")
    if options.measures:
        measure(options, results)
    if options.json:
        results.save(options.json)

    if means := report.geometric_means(results.results):
        print("\ngeometric means", *map(report.format_mean, means), sep="\n")
    if results.scaling:
        print("\n" + markdown.scaling_table(results.scaling), end="")
    print("\n" + markdown.targets_table(results), end="")
    if options.markdown:
        options.markdown.write_text(markdown.render(results))
    if options.chart:
        from tools.bench import chart

        try:
            chart.draw(results.results, options.chart)
        except ValueError as error:
            sys.exit(f"cannot draw {options.chart}: {error}")
    return int(any(r["engine"] == "sot" and r["status"] in FAILURES for r in results.results))


if __name__ == "__main__":
    sys.exit(main())
