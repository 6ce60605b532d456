"""The report's source listing: each of the user's lines, with its time and how it runs."""

import collections
import linecache
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from sot._events import Event, RawEvent
from sot._places import is_installed
from sot._reports import catalog
from sot._reports.recording import Recording
from sot._reports.tally import Tally

KINDS = ("native", "framework", "python")
_MOST_BLOCKS = 60
#: A longer function of an installed library shows only this many lines around those that matter.
_LONGEST_WHOLE, _CONTEXT = 24, 2


@dataclass
class Line:
    """What is known of a line, with all that it calls."""

    #: One of `KINDS`; empty for a line that the programs and guards have absorbed.
    kind: str = ""
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(KINDS, 0.0))
    #: The seconds that no other line of the user's, further down the stack, accounts for.
    own: float = 0.0
    events: list[Event] = field(default_factory=list)


def line_numbers(code: CodeType) -> set[int]:
    """List the lines that hold instructions, with those of the functions inside."""
    inner = [line_numbers(item) for item in code.co_consts if isinstance(item, CodeType)]
    return {line for _, _, line in code.co_lines() if line}.union([code.co_firstlineno], *inner)


class Lines:
    """The lines of a profile. Times are those of the steady steps, if there are any."""

    def __init__(self, recording: Recording) -> None:
        self.by_place: dict[tuple[str, int], Line] = collections.defaultdict(Line)
        self.codes: dict[int, CodeType] = {}
        self.tally = recording.steady if recording.steady.count else recording.warming
        for places, part, seconds, _ in self._attribute(self.tally):
            for place in set(places):
                self.by_place[place].seconds[part] += seconds
            for place in places[-1:]:
                self.by_place[place].own += seconds
        # Every op runs on the framework while it is recorded, so that is the weakest evidence.
        self._mark(self.tally, with_recorded=False)
        self._mark(recording.tally, with_recorded=False)
        self._mark(recording.tally, with_recorded=True)
        for raw in recording.raw_events:
            self._note(raw)
        for function in list(recording.functions.values()):
            if function.code:
                self.codes[id(function.code)] = function.code

    def _attribute(self, tally: Tally) -> Iterator[tuple[list[tuple[str, int]], str, float, bool]]:
        """Give stacks of lines with a part and its seconds, and whether it was being recorded."""
        for activity, total in tally:
            if activity.site == catalog.OWN_WORK:
                continue
            site = catalog.site(activity.site)
            recorded = site is not None and site.kind == "recording"
            for path, share in site.shares if site else [(0, 1.0)]:
                frames = catalog.own_frames(activity.path, path)
                self.codes.update((id(code), code) for code, _ in frames)
                places = [(code.co_filename, line) for code, line in frames]
                yield places, activity.part, total.time * share, recorded

    def _mark(self, tally: Tally, with_recorded: bool) -> None:
        spent: dict[tuple[str, int], dict[str, float]] = collections.defaultdict(dict)
        for places, part, seconds, recorded in self._attribute(tally):
            for place in set(places) if with_recorded or not recorded else ():
                spent[place][part] = spent[place].get(part, 0) + seconds
        for place, parts in spent.items():
            # The `return` or the end of a loop on a line does not make its tensor work Python.
            if len(parts) > 1 and parts.get("python", 0) < 0.9 * sum(parts.values()):
                parts.pop("python", None)
            line = self.by_place[place]
            line.kind = line.kind or max(parts, key=parts.__getitem__)

    def _note(self, raw: RawEvent) -> None:
        event = Event.from_engine(raw)
        if event.place is None:
            return
        code, number = raw[3][event.stack.index(event.place)][0], event.place.line
        self.codes[id(code)] = code
        line = self.by_place[code.co_filename, number]
        if event not in line.events:
            line.events.append(event)
        # A break inside the framework does not keep the rest of the call from being native.
        if event.kind != "retranslation" and (event.place == event.stack[-1] or not line.kind):
            line.kind = "python"
        if event.kind == "fallback" and event.place == event.stack[-1]:
            # CPython runs the rest, whose time all goes to the line where it took over.
            for later in line_numbers(code):
                if later > number:
                    rest = self.by_place[code.co_filename, later]
                    rest.kind = rest.kind or "python"


class Row(NamedTuple):
    """A line as it is shown."""

    number: int
    text: Markup
    anchor: str
    line: Line


class Block(NamedTuple):
    """The source of a function."""

    name: str
    file: str
    has_source: bool
    rows: list[Row]


class _Function(NamedTuple):
    name: str
    file: str
    numbers: range

    def facts(self, lines: Lines) -> list[Line]:
        return [lines.by_place.get((self.file, number), Line()) for number in self.numbers]


def _highlight(texts: list[str]) -> list[Markup]:
    """Pygments escapes the text, and closes its tags on each line."""
    source = "".join(text.rstrip("\r\n").replace("\r", " ") + "\n" for text in texts)
    marked = pygments.highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in marked.split("\n")]


def _functions(lines: Lines) -> list[_Function]:
    """List those that lie in no other: the user's by all their time, then others by their own."""
    found = [
        _Function(c.co_qualname, c.co_filename, range(c.co_firstlineno, max(line_numbers(c)) + 1))
        for c in lines.codes.values()
    ]
    outermost: list[_Function] = []
    for each in sorted(found, key=lambda each: (each.file, each.numbers[0], -each.numbers[-1])):
        last = outermost[-1] if outermost else None
        if not (last and last.file == each.file and each.numbers[-1] in last.numbers):
            outermost.append(each)

    def rank(function: _Function) -> tuple[bool, float]:
        facts = function.facts(lines)
        if is_installed(function.file):
            return True, -sum(line.own for line in facts)
        return False, -sum(sum(line.seconds.values()) for line in facts)

    return sorted(outermost, key=rank)


def list_source(lines: Lines) -> list[Block]:
    """Make a block for each function that took time or met an event."""
    blocks = []
    for index, function in enumerate(_functions(lines)):
        name, file, numbers = function
        facts = function.facts(lines)
        if index >= _MOST_BLOCKS and not any(line.events for line in facts):
            continue
        texts = [linecache.getline(file, number) for number in numbers]
        rows = [
            Row(number, text, f"line-{index}-{number}", line)
            for number, text, line in zip(numbers, _highlight(texts), facts, strict=False)
        ]
        marked = [row.number for row in rows if row.line.kind or row.line.events]
        if not texts[0] or (is_installed(function.file) and len(rows) > _LONGEST_WHOLE):
            reach = _CONTEXT if texts[0] else 0
            rows = [row for row in rows if any(abs(row.number - n) <= reach for n in marked)]
        if marked:
            blocks.append(Block(name, file, bool(texts[0]), rows))
    return blocks
