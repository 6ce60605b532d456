"""Presents measurements, as a table and as JSON."""

import json
import os
import platform
import statistics

from tools.bench.engines import ENGINES
from tools.bench.measure import Row
from tools.bench.workload import GROUPS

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
        f"{row['eager_us']:>12.2f}{row['steady_us']:>12.2f}{row['speedup']:>8.2f}x"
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


def geometric_means(rows: list[Row]) -> list[Row]:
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


def to_json(rows: list[Row]) -> str:
    """Render all measurements, with the machine that they came from."""
    machine = {
        "platform": platform.platform(),
        "python": platform.python_version(),
        "cpus": os.cpu_count(),
    }
    report = {"machine": machine, "results": rows, "geomeans": geometric_means(rows)}
    return json.dumps(report, indent=2) + "\n"
