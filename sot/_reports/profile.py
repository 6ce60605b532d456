"""The step profiler."""

from __future__ import annotations

import json
import os
import threading
import time
from typing import Any, NamedTuple, Self

from sot._events import Event, RawEvent
from sot._reports import output, steps
from sot._reports.catalog import Function
from sot._reports.steps import PARTS, RawStep
from sot._reports.tally import Kernel, Op, Tally
from sot._version import __version__

#: Beyond these, steps count only towards the totals, so that a long run takes bounded memory.
_MOST_STEPS, _MOST_SPAN_BYTES = 100_000, 24 * 250_000
_MOST_ROWS = 20


class Step(NamedTuple):
    """One call of a translated function. Times are in seconds."""

    number: int
    function: str
    #: From the start of the profile.
    start: float
    time: float
    #: They add up to `time`.
    parts: dict[str, float]

    @classmethod
    def of(cls, raw: RawStep, number: int, origin: int) -> Step:
        """Sum up the engine's record."""
        nanoseconds = [0] * len(PARTS)
        for total in raw.totals():
            nanoseconds[total[0] & 7] += total[1]
        parts = {part: spent / 1e9 for part, spent in zip(PARTS, nanoseconds, strict=True)}
        start, wall = (raw.begin - origin) / 1e9, (raw.end - raw.begin) / 1e9
        return cls(number, raw.function.name, start, wall, parts)


def is_steady(step: Step) -> bool:
    """Tell whether a step neither translated nor compiled."""
    return not (step.parts["translation"] or step.parts["compilation"])


class Recording:
    """All that a profile knows, for the writers of its files."""

    def __init__(self, chosen: range) -> None:
        self.chosen = chosen
        self.origin = self.since = time.perf_counter_ns()
        self.seen = 0
        self.steps: list[Step] = []
        #: The thread and the packed spans of the first steps.
        self.spans: list[tuple[int, bytes]] = []
        self._span_bytes = 0
        self.steady, self.warming = Tally(), Tally()
        self.new_programs: set[int] = set()
        #: Events that happened in the steps, with their times.
        self.moments: list[tuple[int, RawEvent]] = []
        #: By the identity of their lists of events.
        self.functions: dict[int, Function] = {}
        self._final_events: list[RawEvent] | None = None

    def add(self, raw: RawStep) -> None:
        """Take in a step, if it is among the chosen."""
        if raw.begin < self.since:
            return
        self.seen += 1
        if self.seen - 1 not in self.chosen:
            return
        step = Step.of(raw, self.seen - 1, self.origin)
        (self.steady if is_steady(step) else self.warming).add(raw)
        if len(self.steps) < _MOST_STEPS:
            self.steps.append(step)
            if self._span_bytes < _MOST_SPAN_BYTES:
                self.spans.append((threading.get_native_id(), raw.packed_spans))
                self._span_bytes += len(raw.packed_spans)
        for kind, fields in raw.records:
            if kind == "function":
                function = Function(*fields[0])
                self.functions[id(function.events)] = function
            elif kind == "subgraph" and fields[1]:
                self.new_programs.add(fields[0])
            elif kind == "event":
                self.moments.append((fields[0], fields[1]))

    def start(self) -> None:
        """Take in the steps that begin from now on."""
        self.since = time.perf_counter_ns()
        self._final_events = None
        steps.subscribe(self.add)

    def stop(self) -> None:
        """Take in no more."""
        steps.subscribe(self.add, None)
        self._final_events = self._known_events()

    def _known_events(self) -> list[RawEvent]:
        return [raw for function in list(self.functions.values()) for raw in function.events]

    @property
    def tally(self) -> Tally:
        """The totals of all steps."""
        return self.steady + self.warming

    @property
    def raw_events(self) -> list[RawEvent]:
        """What the functions have met, also before the profile began."""
        return self._known_events() if self._final_events is None else self._final_events

    @property
    def events(self) -> list[Event]:
        """Those events, each once."""
        return list(dict.fromkeys(map(Event.from_engine, self.raw_events)))

    def stretches(self) -> list[list[Step]]:
        """Group the steady steps of each function that lie between two that warm up."""
        groups: list[list[Step]] = []
        current: dict[str, list[Step]] = {}
        for step in self.steps[:]:
            if not is_steady(step):
                current.clear()
                groups.append([step])
            elif step.function in current:
                current[step.function].append(step)
            else:
                groups.append(current.setdefault(step.function, [step]))
        return groups


def mean(stretch: list[Step]) -> tuple[str, Step]:
    """Give a label for some steps, and their average."""
    first, count = stretch[0], len(stretch)
    parts = {part: sum(step.parts[part] for step in stretch) / count for part in PARTS}
    label = f"{first.number}-{stretch[-1].number}, mean of {count}" if count > 1 else first.number
    return str(label), first._replace(time=sum(parts.values()), parts=parts)


def step_table(rows: list[tuple[str, Step]]) -> str:
    """Lay out the parts of labelled steps."""
    return output.table(
        ["step", "function", "time", *PARTS],
        [
            (label, step.function, *map(output.duration, (step.time, *step.parts.values())))
            for label, step in rows
        ],
        "llr" + "r" * len(PARTS),
    )


def event_data(event: Event) -> dict[str, Any]:
    """Give an event for JSON."""
    place = event.place
    return {
        **event._asdict(),
        "place": place and str(place),
        "source": place and place.source,
        "stack": [frame._asdict() for frame in event.stack],
        "hint": event.hint,
    }


class Profile:
    """What `sot.profile` returns. Its `str` is a summary."""

    def __init__(self, chosen: range) -> None:
        self._recording = Recording(chosen)
        self._depth = 0

    def __enter__(self) -> Self:
        self._depth += 1
        if self._depth == 1:
            self._recording.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._recording.stop()

    @property
    def steps(self) -> list[Step]:
        """The steps, in the order of their ends."""
        return self._recording.steps[:]

    @property
    def kernels(self) -> list[Kernel]:
        """The native kernels, the slowest first."""
        return self._recording.tally.kernels()

    @property
    def ops(self) -> list[Op]:
        """The calls of the framework's own operations, the slowest first."""
        return self._recording.tally.ops()

    @property
    def events(self) -> list[Event]:
        """The breaks, fallbacks and retranslations of the functions that were called."""
        return self._recording.events

    def __repr__(self) -> str:
        return f"<profile of {self._recording.tally.count} step(s)>"

    def __str__(self) -> str:
        recording = self._recording
        if not recording.steps:
            return "no step: no translated function was called in the profiled range"
        stretches = recording.stretches()
        summary = step_table([mean(stretch) for stretch in stretches[:_MOST_ROWS]])
        if rest := stretches[_MOST_ROWS:]:
            summary += f"\nand {sum(map(len, rest))} more steps"
        tally, scope = recording.steady, "that neither translated nor compiled"
        if not tally.count:
            tally, scope = recording.warming, "of warming up"
        heading = f"In the {tally.count} step(s) {scope}:"
        return "\n\n".join([summary, heading, *tally.tables(_MOST_ROWS), *map(str, self.events)])

    def save_json(self, path: str | os.PathLike[str]) -> None:
        """Write the steps, kernels, ops and events."""
        tally = self._recording.tally
        data = {
            "format": "sot-profile",
            "version": output.VERSION,
            "sot": __version__,
            "step_count": tally.count,
            "parts": tally.parts(),
            "steps": [step._asdict() for step in self.steps],
            **tally.data(),
            "events": list(map(event_data, self.events)),
        }
        output.save(path, json.dumps(data, indent=1))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, which Perfetto opens."""
        from sot._reports import trace

        output.save(path, json.dumps(trace.build(self._recording)))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page."""
        from sot._reports import page

        output.save(path, page.render(self._recording))
