"""A readable account of what has been recorded."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from sot import _core
from sot._events import Event, Place
from sot._stats import Stats, stats
from sot._wrapper import translated_of


class Program:
    """The static program of one segment. Its `str` lists the tensor calls."""

    def __init__(self, place: Place, summary: str, text: str, graphs: list[str]) -> None:
        self._place = place
        self._summary = summary
        self._text = text
        self._graphs = graphs

    def __repr__(self) -> str:
        return f"<program at {self._place}: {self._summary}>"

    def __str__(self) -> str:
        heading = f"program at {self._place}: {self._summary}"
        return f"{heading}\n{textwrap.indent(self._text.rstrip(), '  ')}"


class Explanation(NamedTuple):
    """What `explain` returns. Its `str` is the report."""

    stats: Stats
    programs: list[Program]
    events: list[Event]

    def __str__(self) -> str:
        counts = ", ".join(f"{name} {value}" for name, value in self.stats._asdict().items())
        return "\n\n".join([counts, *map(str, self.events), *map(str, self.programs)])


def explain(function: Callable[..., Any]) -> Explanation:
    """Describe the programs, breaks and fallbacks of a translated function so far."""
    translated = translated_of(function)
    programs = [
        Program(Place.of(code, line), f"{ops} ops, {guards} guards", text, graphs)
        for code, line, ops, guards, text, graphs in _core.programs(translated)
    ]
    events = [Event.from_engine(raw) for raw in _core.events(translated)]
    return Explanation(stats(translated), programs, events)
