"""What a translated function has done so far: as counts, and as a readable account."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sot import _core
from sot._events import Event
from sot._loops import Loop
from sot._program.objects import Program
from sot._wrapper import caches_of


class Stats(NamedTuple):
    """The counts at one moment. `docs/api.md` defines each."""

    calls: int
    cache_hits: int
    translations: int
    graphs: int
    graph_breaks: int
    fallbacks: int
    ops: int
    native_ops: int
    kernels: int


class Explanation(NamedTuple):
    """What `explain` returns. Its `str` is the report."""

    stats: Stats
    programs: list[Program]
    events: list[Event]
    loops: list[Loop]

    def __str__(self) -> str:
        counts = ", ".join(f"{name} {value}" for name, value in self.stats._asdict().items())
        return "\n\n".join([counts, *map(str, [*self.events, *self.loops, *self.programs])])


def stats(function: Callable[..., Any]) -> Stats:
    """Return the counts of a function made by `symbolic_translate`."""
    return Stats(**_core.counts([cache for cache, _ in caches_of(function)]))


def explain(function: Callable[..., Any]) -> Explanation:
    """Describe the programs, loops, breaks and fallbacks of a translated function so far."""
    caches = caches_of(function)
    events = [Event.from_engine(raw) for cache, _ in caches for raw in _core.events(cache)]
    loops = [Loop.from_engine(raw) for cache, _ in caches for raw in _core.native_loops(cache)]
    divisions = [*(event for event in events if event.kind != "retranslation"), *loops]
    programs = [
        Program._of(segment, target, divisions)
        for cache, target in caches
        for segment in _core.programs(cache)
    ]
    return Explanation(stats(function), programs, events, loops)
