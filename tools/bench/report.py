"""Keeps measurements, as JSON, and presents them line by line."""

import dataclasses
import importlib.metadata
import json
import math
import os
import platform
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from tools.bench import scaling, targets
from tools.bench.engines import ENGINES
from tools.bench.measure import Row
from tools.bench.workload import GROUPS

FORMAT_VERSION = 1
PACKAGES = ("numpy", "torch", "paddlepaddle", "numba", "transformers")
HEADER = (
    f"{'workload':<24}{'engine':<19}{'eager us':>12}{'steady us':>12}"
    f"{'speedup':>9}{'warm-up s':>11}{'RSS MB':>8}"
)


def format_row(row: Row) -> str:
    """Render one line of the table."""
    line = f"{row['workload']:<24}{row['engine']:<19}"
    if row["status"] != "ok":
        return f"{line}{row['status'].upper()}: {row['detail'][:120]}"
    line += (
        f"{row['baseline_us']:>12.2f}{row['steady_us']:>12.2f}{row['speedup']:>8.2f}x"
        f"{row['warmup_s']:>11.3f}{row['peak_rss_mb']:>8.0f}"
    )
    if row["variant"] != "default":
        line += f"  {row['variant']}"
    if row.get("fallbacks"):
        line += "  fell back to Python"
    if row.get("vector_isa", "") is None:
        line += "  NO SIMD: not a fair baseline"
    if "cached_warmup_s" in row:
        line += f"  warm cache: {row['cached_warmup_s']:.3f} s"
    return line


def geometric_means(rows: Sequence[Row]) -> list[Row]:
    """Summarise each group and engine, over the correct results only."""
    summary = []
    for group in GROUPS:
        for engine in ENGINES:
            tried = [row for row in rows if (row["group"], row["engine"]) == (group, engine)]
            good = [row for row in tried if row["status"] == "ok"]
            if good:
                means = {
                    key: statistics.geometric_mean(row[key] for row in good)
                    for key in ("speedup", "warmup_s")
                }
                counts = {"ok": len(good), "of": len(tried)}
                summary.append({"group": group, "engine": engine, **means, **counts})
    return summary


def format_mean(mean: Row) -> str:
    """Render one of `geometric_means` under the table's columns."""
    return (
        f"{mean['group']:<24}{mean['engine']:<43}{mean['speedup']:>8.2f}x"
        f"{mean['warmup_s']:>11.3f}  ({mean['ok']} of {mean['of']})"
    )


def _against_fastest_eager(rows: Sequence[Row]) -> list[Row]:
    """Eager's page faults differ by chance between processes, and would flatter some engines."""
    fastest: dict[str, float] = {}
    for row in rows:
        if "eager_us" in row:
            times = [row["eager_us"], *[row["steady_us"]] * (row["engine"] == "eager")]
            fastest[row["workload"]] = min(fastest.get(row["workload"], math.inf), *times)
    return [
        row | {"baseline_us": base, "speedup": base / row["steady_us"]}
        if "eager_us" in row and (base := fastest[row["workload"]])
        else row
        for row in rows
    ]


def describe_machine() -> Row:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", cpu, re.MULTILINE)
    vectors = [flag for flag in ("avx512f", "avx2", "asimd") if flag in cpu.split()]
    installed = {d.name: d.version for d in importlib.metadata.distributions()}
    return {
        "processor": name[1] if name else platform.machine(),
        "vectors": vectors[0] if vectors else "baseline",
        "cpus": os.cpu_count(),
        "system": platform.system(),
        "python": platform.python_version(),
        **{package: installed[package] for package in PACKAGES if package in installed},
    }


@dataclasses.dataclass
class Report:
    """All that a run measured."""

    machine: Row = dataclasses.field(default_factory=dict)
    results: list[Row] = dataclasses.field(default_factory=list)
    scaling: list[Row] = dataclasses.field(default_factory=list)

    def add(self, rows: Sequence[Row]) -> None:
        """A row takes the place of an earlier one for the same workload and engine."""
        by_pair = {(row["workload"], row["engine"]): row for row in (*self.results, *rows)}
        self.results = _against_fastest_eager(list(by_pair.values()))

    def verdicts(self) -> list[targets.Verdict]:
        return [*targets.verdicts(self.results), *scaling.verdicts(self.scaling)]

    def load(self, path: Path) -> None:
        """Add what `save` wrote. Raises ValueError for anything else."""
        saved = json.loads(path.read_text())
        if not isinstance(saved, dict) or not saved.keys() >= {"machine", "results"}:
            raise ValueError("it holds no benchmark results")
        if saved.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise ValueError(f"its format has version {saved['version']}, not {FORMAT_VERSION}")
        self.machine |= saved["machine"]
        self.add(saved["results"])
        self.scaling = saved.get("scaling") or self.scaling

    def save(self, path: Path) -> None:
        derived = {
            "geomeans": geometric_means(self.results),
            "verdicts": [verdict._asdict() for verdict in self.verdicts()],
        }
        saved = {"version": FORMAT_VERSION, **dataclasses.asdict(self), **derived}
        path.write_text(json.dumps(saved, indent=2) + "\n")
