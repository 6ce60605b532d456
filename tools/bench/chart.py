"""Draws each workload's speedup and warm-up, for sot and its peers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from tools.bench.engines import ENGINES
from tools.bench.measure import Row
from tools.bench.workload import GROUPS

#: Each engine has its own marker too, so that the chart does not depend on colour.
STYLES = {
    "sot": ("#0072b2", "o"),
    "inductor": ("#d55e00", "s"),
    "inductor_freezing": ("#e69f00", "D"),
    "dynamo": ("#999999", "x"),
    "numba": ("#009e73", "^"),
    "to_static": ("#cc79a7", "v"),
}
PANELS = {
    "speedup": "Speedup over eager (more is better)",
    "warmup_s": "Warm-up on an empty cache, in seconds (less is better)",
}


def _plot(axes: Any, rows: Sequence[Row], key: str, heights: dict[str, int]) -> None:
    for engine, (colour, marker) in STYLES.items():
        if own := [row for row in rows if row["engine"] == engine]:
            points = [row[key] for row in own], [heights[row["workload"]] for row in own]
            style = {"color": colour, "marker": marker, "zorder": 4 if engine == "sot" else 3}
            axes.scatter(*points, label=ENGINES[engine].title, **style)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel(PANELS[key])
    axes.grid(color="#e6e6e6")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(results: Sequence[Row], path: Path) -> None:
    """Write the chart, in the format that the suffix of `path` names."""
    rows = [row for row in results if row["status"] == "ok" and row["engine"] in STYLES]
    if not rows:
        raise ValueError("there is no measurement to draw")
    labels: list[str] = []
    for group in GROUPS:
        if names := dict.fromkeys(row["workload"] for row in rows if row["group"] == group):
            labels += [group, *names]
    heights = {label: -position for position, label in enumerate(labels)}

    figure = Figure(figsize=(10, 1.2 + 0.24 * len(labels)), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, key in zip(panels, PANELS, strict=True):
        _plot(axes, rows, key, heights)
    panels[0].axvline(1, color="black", linewidth=0.8)
    panels[0].set_yticks(list(heights.values()), labels)
    panels[0].set_ylim(0.4 - len(labels), 0.6)
    for label in panels[0].get_yticklabels():
        label.set_fontweight("bold" if label.get_text() in GROUPS else "normal")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    # Equal measurements then give an equal file, whose text stays text.
    with mpl.rc_context({"svg.hashsalt": "sot", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
