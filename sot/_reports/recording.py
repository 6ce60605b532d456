"""What a profile keeps of its steps."""

import threading
import time
from typing import Any, NamedTuple

from sot._events import Event, RawEvent
from sot._reports import output, steps
from sot._reports.catalog import Function
from sot._reports.steps import PARTS, RawStep
from sot._reports.tally import Tally

#: Beyond these, steps count only towards the totals, so that a long run takes bounded memory.
_MOST_STEPS, _MOST_SPAN_BYTES = 100_000, 24 * 250_000


class Step(NamedTuple):
    """One call of a translated function. Times are in seconds."""

    number: int
    function: str
    #: From the start of the profile.
    start: float
    time: float
    #: They add up to `time`.
    parts: dict[str, float]


def make_step(number: int, function: str, start: int, *nanoseconds: int) -> Step:
    """Convert from nanoseconds."""
    parts = {part: spent / 1e9 for part, spent in zip(PARTS, nanoseconds, strict=True)}
    return Step(number, function, start / 1e9, sum(nanoseconds) / 1e9, parts)


def is_steady(step: Step) -> bool:
    """Tell whether a step neither translated nor compiled."""
    return not (step.parts["translation"] or step.parts["compilation"])


class Recording:
    """All that a profile knows, for the writers of its files."""

    def __init__(self, chosen: range) -> None:
        self.chosen = chosen
        self.origin = self.since = time.perf_counter_ns()
        self.seen = 0
        self._steps: list[Step] = []
        #: The arguments of `make_step`, which waits until the steps are asked for.
        self._rows: list[tuple[Any, ...]] = []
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
        #: Nanoseconds between one step and the next, and the end of the latest.
        self._between, self._latest_end = 0, 0

    def add(self, raw: RawStep) -> None:
        """Take in a step, if it is among the chosen."""
        if raw.begin < self.since:
            return
        self.seen += 1
        if self.seen - 1 not in self.chosen:
            return
        # Steps of other threads may overlap.
        if self._latest_end > self.since:
            self._between += max(raw.begin - self._latest_end, 0)
        totals, parts = raw.unpack()
        (self.warming if parts[0] or parts[1] else self.steady).add(totals, raw.find("device"))
        if len(self._rows) < _MOST_STEPS:
            self._rows.append((self.seen - 1, raw.function.name, raw.begin - self.origin, *parts))
            if self._span_bytes < _MOST_SPAN_BYTES:
                self.spans.append((threading.get_native_id(), raw.packed_spans))
                self._span_bytes += len(raw.packed_spans)
        for kind, fields in raw.records:
            if kind == "function":
                if id(fields[0][-1]) not in self.functions:
                    self.functions[id(fields[0][-1])] = Function(*fields[0])
            elif kind == "subgraph" and fields[1]:
                self.new_programs.add(fields[0])
            elif kind == "event":
                self.moments.append((fields[0], fields[1]))
        # Taking the step in is the profiler's time, and not the program's.
        self._latest_end = time.perf_counter_ns()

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
    def steps(self) -> list[Step]:
        """The steps that are kept."""
        with steps.lock:
            self._steps += [make_step(*row) for row in self._rows[len(self._steps) :]]
        return self._steps

    @property
    def outside(self) -> float:
        """The seconds from the first step to the last in which no step ran."""
        return self._between / 1e9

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
    cells = [
        (label, step.function, *map(output.duration, (step.time, *step.parts.values())))
        for label, step in rows
    ]
    return output.table(["step", "function", "time", *PARTS], cells, "llr" + "r" * len(PARTS))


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
