"""A profile in Chrome's trace event format."""

import bisect
import functools
import os
from typing import Any

from sot._events import TITLES, Event
from sot._reports import catalog, output
from sot._reports.recording import Recording, event_data
from sot._reports.steps import Activity, unpack_spans
from sot._reports.tally import lines_of


@functools.cache
def describe(activity: Activity) -> tuple[str, str]:
    """Give an activity's name and lines."""
    site = catalog.site(activity.site)
    if site is None and activity.site == catalog.OWN_WORK:
        return "sot" if activity.part == "python" else activity.part, ""
    return site.name if site else "python", output.short(lines_of(activity))


def build(recording: Recording) -> dict[str, Any]:
    """Make a slice for each step, and inside it one for each activity."""
    process = os.getpid()
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": process, "tid": 0, "args": {"name": "sot"}}
    ]

    def add(phase: str, name: str, category: str, thread: int, begin: int, **more: Any) -> None:
        where = {"pid": process, "tid": thread, "ts": (begin - recording.origin) / 1e3}
        events.append({"ph": phase, "name": name, "cat": category, **where, **more})

    starts = []
    for step, (thread, packed) in zip(recording.steps, recording.spans, strict=False):
        start, length = recording.origin + round(step.start * 1e9), round(step.time * 1e9)
        starts.append((start, thread))
        name = f"step {step.number}: {step.function}"
        add("X", name, "step", thread, start, dur=length / 1e3, args=step.parts)
        for activity, begin, end in unpack_spans(packed):
            name, lines = describe(activity)
            # A nanosecond short, so that rounding cannot make neighbours overlap.
            if (length := end - begin - 1) > 0:
                add("X", name, activity.part, thread, begin, dur=length / 1e3, args={"at": lines})
    starts.sort()
    for moment, raw in recording.moments:
        event = Event.from_engine(raw)
        _, thread = starts[max(bisect.bisect(starts, (moment, 0)) - 1, 0)]
        add("i", TITLES[event.kind], "event", thread, moment, s="t", args=event_data(event))
    about = {"format": "sot-trace", "version": output.VERSION}
    return {"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}
