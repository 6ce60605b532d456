"""The HTML report."""

import base64
import collections
import re
import statistics
from pathlib import Path
from typing import Any

import jinja2

from sot._events import TITLES, Event
from sot._program.segments import native_ops
from sot._reports import catalog, drawing, output, trace
from sot._reports.catalog import Subgraph
from sot._reports.listing import KINDS, Block, Lines, list_source
from sot._reports.recording import Recording, Step, is_steady, mean
from sot._reports.steps import PARTS, unpack_spans
from sot._reports.tally import Op, Tally
from sot._version import __version__

#: Bounds on what is shown, so that the page stays quick to write and to open.
_MOST_ROWS, _MOST_GRAPHS, _MOST_PICTURES, _MOST_SPANS = 40, 100, 8, 1500


def _findings(recording: Recording, blocks: list[Block]) -> list[tuple[Event, str, float]]:
    """List the events with their anchors and their lines' time in Python, the costliest first."""
    found = {
        event: (row.anchor, 0.0 if event.kind == "retranslation" else row.line.seconds["python"])
        for block in blocks
        for row in block.rows
        for event in row.line.events
    }
    rows = [(event, *found.get(event, ("", 0.0))) for event in recording.events]
    return sorted(rows, key=lambda row: (row[0].kind == "retranslation", -row[2]))


def _advice(op: Op) -> str:
    if re.search("as fast|is faster", op.reason):
        return "Nothing: native code would be no faster."
    if op.reason.startswith("no native version"):
        return (
            "It runs as fast as in eager, and nothing fuses across it. Another call may be native."
        )
    return "It runs as fast as in eager, and nothing fuses across it, for the reason above."


def _costly_ops(steady: Tally, blocks: list[Block]) -> list[tuple[Op, str]]:
    """List the framework's ops that take a tenth of the time, with their anchors."""
    anchors = {(block.file, row.number): row.anchor for block in blocks for row in block.rows}
    least = sum(steady.parts().values()) / 10
    return [
        (op, anchors.get((op.lines[0].file, op.lines[0].line), ""))
        for op in steady.ops()
        if op.time >= least and op.lines and "graph break" not in op.reason
    ]


def _graphs(recording: Recording, timed: Tally) -> list[tuple[Subgraph, float, str | None]]:
    """List the programs, each with its seconds and, if it has one, its picture in base64."""
    sites = [catalog.site(activity.site) for activity, _ in recording.tally]
    numbers = {site.program for site in sites if site and site.program is not None}
    # The later number of a segment knows its native regions.
    latest = {
        subgraph.segment.serial: subgraph
        for subgraph in map(catalog.subgraph, sorted(numbers | recording.new_programs))
        if subgraph.ops
    }
    seconds: dict[int, float] = collections.defaultdict(float)
    for activity, total in timed:
        if (site := catalog.site(activity.site)) and site.program is not None:
            seconds[catalog.subgraph(site.program).segment.serial] += total.time
    graphs = []
    for rank, serial in enumerate(sorted(latest, key=lambda serial: -seconds[serial])):
        subgraph = latest[serial]
        svg = drawing.to_svg(drawing.draw_subgraph(subgraph)) if rank < _MOST_PICTURES else None
        graphs.append((subgraph, seconds[serial], svg and base64.b64encode(svg.encode()).decode()))
    return graphs


def _typical(recording: Recording) -> tuple[Step, dict[str, list[Any]]] | None:
    """Choose the median step of the costliest function, and lay out its spans by part."""
    detailed = list(zip(recording.steps, recording.spans, strict=False))
    detailed = [pair for pair in detailed if is_steady(pair[0])] or detailed
    if not detailed:
        return None
    spent: dict[str, float] = collections.defaultdict(float)
    for step, _ in detailed:
        spent[step.function] += step.time
    costliest = max(spent, key=spent.__getitem__)
    pairs = [pair for pair in detailed if pair[0].function == costliest]
    median = statistics.median_low(step.time for step, _ in pairs)
    step, (_, packed) = next(pair for pair in pairs if pair[0].time == median)
    spans = list(unpack_spans(packed))
    start, lanes = spans[0][1], collections.defaultdict(list)
    for activity, begin, end in sorted(spans, key=lambda span: span[1] - span[2])[:_MOST_SPANS]:
        left, length = (begin - start) / 1e9, (end - begin) / 1e9
        lanes[activity.part].append((left, length, *trace.describe(activity)))
    return step, {part: lanes[part] for part in PARTS if part in lanes}


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 3) if whole else 0.0


def _share(part: float, whole: float) -> str:
    percent = _percent(part, whole)
    return "<0.1%" if part and percent < 0.1 else f"{percent:.{0 if percent >= 10 else 1}f}%"


def render(recording: Recording) -> str:
    """Fill the template."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=lambda seconds: output.duration(seconds).replace("us", "\N{MICRO SIGN}s"),
        figure=output.figure,
        short=output.short,
        percent=_percent,
        share=_share,
        basename=lambda file: Path(file).name,
    )
    lines = Lines(recording)
    blocks, parts = list_source(lines), lines.tally.parts()
    stretches = recording.stretches()
    return environment.get_template("page.html").render(
        version=__version__,
        titles=TITLES,
        kinds=KINDS,
        native_ops=native_ops,
        advice=_advice,
        most_rows=_MOST_ROWS,
        most_graphs=_MOST_GRAPHS,
        functions=list(dict.fromkeys(step.function for step in recording.steps)),
        steady=recording.steady.count,
        warming=recording.warming.count,
        warm_up=recording.warming.parts(),
        parts=parts,
        total=sum(parts.values()),
        outside=recording.outside,
        elapsed=recording.outside + sum(recording.tally.parts().values()),
        count=lines.tally.count,
        blocks=blocks,
        findings=_findings(recording, blocks),
        costly_ops=_costly_ops(recording.steady, blocks),
        stretches=[mean(stretch) for stretch in stretches[:_MOST_ROWS]],
        more_steps=recording.tally.count - sum(map(len, stretches[:_MOST_ROWS])),
        typical=_typical(recording),
        kernels=lines.tally.kernels(),
        ops=lines.tally.ops(),
        graphs=_graphs(recording, lines.tally),
    )
