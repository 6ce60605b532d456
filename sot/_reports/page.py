"""The HTML report."""

from __future__ import annotations

import base64
import collections
import linecache
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from sot._events import TITLES, Event
from sot._reports import catalog, drawing, output, trace
from sot._reports.lines import KINDS, Line, Lines, line_numbers
from sot._reports.profile import Recording, Step, is_steady, mean
from sot._reports.steps import PARTS, unpack_spans
from sot._reports.tally import Tally
from sot._version import __version__

#: Bounds on what is shown, so that the page stays quick to write and to open.
_MOST_ROWS, _MOST_BLOCKS, _MOST_GRAPHS, _MOST_PICTURES, _MOST_SPANS = 40, 60, 100, 8, 1500


class Block(NamedTuple):
    """The source of a function."""

    name: str
    file: str
    has_source: bool
    #: The number, the highlighted text, the anchor and the facts of each line.
    rows: list[tuple[int, Markup, str, Line]]
    seconds: float


class Graph(NamedTuple):
    """A program, and its picture in base64 if it has one."""

    subgraph: catalog.Subgraph
    seconds: float
    picture: str | None


def _highlight(texts: list[str]) -> list[Markup]:
    """Pygments escapes the text, and closes its tags on each line."""
    source = "".join(text.rstrip("\r\n").replace("\r", " ") + "\n" for text in texts)
    marked = pygments.highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in marked.split("\n")]


def _blocks(lines: Lines) -> list[Block]:
    ranges = sorted(
        (code.co_filename, code.co_firstlineno, -max(line_numbers(code)), code.co_qualname)
        for code in lines.codes.values()
    )
    outermost: list[tuple[float, str, range, str]] = []
    for file, first, last, name in ranges:
        if not (outermost and outermost[-1][1] == file and -last in outermost[-1][2]):
            numbers = range(first, 1 - last)
            known = filter(None, (lines.by_place.get((file, number)) for number in numbers))
            outermost.append(
                (sum(sum(line.seconds.values()) for line in known), file, numbers, name)
            )
    blocks = []
    for index, (seconds, file, numbers, name) in enumerate(sorted(outermost, key=lambda b: -b[0])):
        facts = [lines.by_place.get((file, number), Line()) for number in numbers]
        if index >= _MOST_BLOCKS and not any(line.events for line in facts):
            continue
        texts = _highlight([linecache.getline(file, number) for number in numbers])
        anchors = [f"line-{index}-{number}" for number in numbers]
        rows = list(zip(numbers, texts, anchors, facts, strict=False))
        has_source = bool(linecache.getline(file, numbers[0]))
        if not has_source:
            rows = [row for row in rows if row[-1].kind or row[-1].events]
        blocks.append(Block(name, file, has_source, rows, seconds))
    return blocks


def _findings(recording: Recording, blocks: list[Block]) -> list[tuple[Event, str, float]]:
    """List the events with their anchors and their lines' time in Python, the costliest first."""
    found = {
        event: (anchor, 0.0 if event.kind == "retranslation" else line.seconds["python"])
        for block in blocks
        for _, _, anchor, line in block.rows
        for event in line.events
    }
    rows = [(event, *found.get(event, ("", 0.0))) for event in recording.events]
    return sorted(rows, key=lambda row: (row[0].kind == "retranslation", -row[2]))


def _graphs(recording: Recording, timed: Tally) -> list[Graph]:
    sites = [catalog.site(activity.site) for activity, _ in recording.tally]
    numbers = {site.program for site in sites if site and site.program is not None}
    # The later row of a segment knows its native regions.
    latest = {
        subgraph.serial: subgraph
        for subgraph in map(catalog.subgraph, sorted(numbers | recording.new_programs))
        if subgraph.nodes
    }
    seconds: dict[int, float] = collections.defaultdict(float)
    for activity, total in timed:
        if (site := catalog.site(activity.site)) and site.program is not None:
            seconds[catalog.subgraph(site.program).serial] += total.time
    graphs = []
    for rank, serial in enumerate(sorted(latest, key=lambda serial: -seconds[serial])):
        svg = (
            drawing.to_svg(drawing.draw_subgraph(latest[serial])) if rank < _MOST_PICTURES else None
        )
        picture = svg and base64.b64encode(svg.encode()).decode()
        graphs.append(Graph(latest[serial], seconds[serial], picture))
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
    median = statistics.median_low(s.time for s, _ in detailed if s.function == costliest)
    step, (_, packed) = next(
        p for p in detailed if (p[0].function, p[0].time) == (costliest, median)
    )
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
    blocks, parts = _blocks(lines), lines.tally.parts()
    stretches = recording.stretches()
    return environment.get_template("page.html").render(
        version=__version__,
        titles=TITLES,
        kinds=KINDS,
        most_rows=_MOST_ROWS,
        most_graphs=_MOST_GRAPHS,
        functions=list(dict.fromkeys(step.function for step in recording.steps)),
        steady=recording.steady.count,
        warming=recording.warming.count,
        warm_up=recording.warming.parts(),
        parts=parts,
        total=sum(parts.values()),
        count=lines.tally.count,
        blocks=blocks,
        findings=_findings(recording, blocks),
        stretches=[mean(stretch) for stretch in stretches[:_MOST_ROWS]],
        more_steps=recording.tally.count - sum(map(len, stretches[:_MOST_ROWS])),
        typical=_typical(recording),
        kernels=lines.tally.kernels(),
        ops=lines.tally.ops(),
        graphs=_graphs(recording, lines.tally),
    )
