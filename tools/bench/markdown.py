"""Presents a report as Markdown tables."""

from collections.abc import Iterable, Sequence

from tools.bench import scaling
from tools.bench.engines import ENGINES
from tools.bench.measure import Row
from tools.bench.report import Report, geometric_means
from tools.bench.targets import Results
from tools.bench.workload import GROUPS


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= s)
    return f"{_figure(seconds / (scale or 1e-6))} {unit}"


def _speeds(rows: Sequence[Row]) -> str:
    """Tabulate one group: a line for each workload, and a column for each engine."""
    by_pair = {(row["workload"], row["engine"]): row for row in rows}
    engines = [e for e in ENGINES if e != "eager" and any(row["engine"] == e for row in rows)]

    def cell(row: Row | None) -> str:
        if row is None:
            return ""
        return _figure(row["speedup"]) if row["status"] == "ok" else str(row["status"])

    lines = []
    for name in dict.fromkeys(row["workload"] for row in rows):
        own = by_pair.get((name, "sot"), {}).get("steady_us")
        cells = [cell(by_pair.get((name, engine))) for engine in engines]
        lines.append([f"`{name}`", _duration(own and own / 1e6), *cells])
    means = {mean["engine"]: _figure(mean["speedup"]) for mean in geometric_means(rows)}
    lines.append(["geometric mean", "", *(means.get(engine, "") for engine in engines)])
    return _table(["Workload", "Time with sot", *(ENGINES[e].title for e in engines)], lines)


def _starts(rows: Sequence[Row]) -> str:
    results = Results(rows)
    lines = []
    for own in results.own:
        peer, eager = (results.find(own["workload"], engine) for engine in ("inductor", "eager"))
        both = (own, peer or {})
        times = [_duration(r.get(key)) for key in ("warmup_s", "cached_warmup_s") for r in both]
        extra = [
            f"{r['peak_rss_mb'] - eager['peak_rss_mb']:+.0f}" if r and eager else "" for r in both
        ]
        lines.append([f"`{own['workload']}`", *times, *extra])
    columns = ("Empty cache", "Warm cache", "MB over eager")
    header = [name for column in columns for name in (f"{column}: sot", "Inductor")]
    return _table(["Workload", *header], lines)


def scaling_table(rows: Sequence[Row]) -> str:
    header = ["Model", "Layers", "Tensor calls", *map(str.capitalize, scaling.PHASES.values())]
    lines = [
        [f"`{row['model']}`", str(row["layers"]), f"{row['ops']:,}"]
        + [_duration(row[key] / 1e3) for key in scaling.PHASES]
        for row in rows
    ]
    return _table(header, lines)


def targets_table(report: Report) -> str:
    lines = [(v.subject, v.target, v.measured, v.word) for v in report.verdicts()]
    return _table(["Of", "Target", "Measured", "Verdict"], lines)


def render(report: Report) -> str:
    machine = [[key, str(value)] for key, value in report.machine.items()]
    sections = {}
    for group in GROUPS:
        if rows := [row for row in report.results if row["group"] == group]:
            sections[f"Speedup over eager: {group}"] = _speeds(rows)
    if report.results:
        sections["Warm-up and peak memory"] = _starts(report.results)
    if report.scaling:
        sections["Growth with depth"] = scaling_table(report.scaling)
    sections["Machine"] = _table(["Part", "Value"], machine)
    return "\n".join(f"## {title}\n\n{table}" for title, table in sections.items())
