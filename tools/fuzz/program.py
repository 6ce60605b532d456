"""A generated program, with the calls to make of it."""

import textwrap
from typing import NamedTuple


class Line(NamedTuple):
    text: str
    #: The same statement, with its operations wrapped by a `rounding.Blur` named `blur`.
    blurred: str | None = None


class Call(NamedTuple):
    """Statements that set `arguments`, and perhaps `mode` and `passes`; and a seed for data."""

    setup: str
    seed: int


class Program(NamedTuple):
    """Its lines define `program`, and may define `outside`, which returns what else to compare."""

    lines: list[Line]
    calls: list[Call]
    #: Definitions that run before the lines, and that many programs share.
    prelude: str = ""
    #: Whether its set-ups have another thread or a signal handler act during the call.
    interleaves: bool = False
    #: If set, its loops are native however short. Exits are planted this far apart.
    exit_period: int | None = None

    def source(self, blurred: bool = False) -> str:
        return "".join(f"{(blurred and line.blurred) or line.text}\n" for line in self.lines)

    def __str__(self) -> str:
        parts, previous = [self.source()], None
        for number, call in enumerate(self.calls):
            parts.append(f"# call {number}, data {call.seed}")
            if call.setup != previous:
                parts.append(textwrap.indent(call.setup, "  "))
            previous = call.setup
        return "\n".join(parts)
