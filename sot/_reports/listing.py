"""The source listing of the HTML report."""

from __future__ import annotations

import linecache
import os
from typing import NamedTuple

import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from sot._reports.lines import Line, Lines, line_numbers

_MOST_BLOCKS = 60
#: A longer function of an installed library shows only this many lines around those that matter.
_LONGEST_WHOLE, _CONTEXT = 24, 2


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

    @property
    def is_installed(self) -> bool:
        return "-packages" + os.sep in self.file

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
        if function.is_installed:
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
        if not texts[0] or (function.is_installed and len(rows) > _LONGEST_WHOLE):
            reach = _CONTEXT if texts[0] else 0
            rows = [row for row in rows if any(abs(row.number - n) <= reach for n in marked)]
        if marked:
            blocks.append(Block(name, file, bool(texts[0]), rows))
    return blocks
