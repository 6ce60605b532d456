"""The step profiler, as the user sees it."""

import json
import os
from typing import Self

from sot._events import Event
from sot._reports import output
from sot._reports.recording import Recording, Step, event_data, mean, step_table
from sot._reports.tally import Kernel, Op
from sot._version import __version__

_MOST_ROWS = 20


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
    def outside(self) -> float:
        """The seconds between the steps, in code that is not translated."""
        return self._recording.outside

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
        inside = sum(recording.tally.parts().values())
        share = self.outside / (self.outside + inside)
        summary += f"\noutside the steps: {output.duration(self.outside)}, {share:.0%} of the time"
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
            "outside": self.outside,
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
