"""What `explain` says about the loops that were tried as machine code."""

from types import CodeType
from typing import NamedTuple, Self

from sot._places import Place

RawLoop = tuple[CodeType, int, int, int, int, str | None, list[tuple[CodeType, int, str]]]


class Loop(NamedTuple):
    """One `for` or `while`, with the loops and the calls in it."""

    place: Place
    #: How often its machine code was entered, and how often that left before the loop's end.
    runs: int
    side_exits: int
    #: The iterations that threads have shared.
    shared: int
    #: Why it was given up, if it was.
    rejection: str | None
    #: The instructions that are left to Python, each with the reason.
    declined: tuple[tuple[Place, str], ...]

    @classmethod
    def from_engine(cls, raw: RawLoop) -> Self:
        """Convert the engine's record."""
        code, line, runs, side_exits, shared, rejection, declined = raw
        places = tuple((Place.of(where, at), reason) for where, at, reason in declined)
        return cls(Place.of(code, line), runs, side_exits, shared, rejection, places)

    def __str__(self) -> str:
        verdict = f"runs {self.runs}, side exits {self.side_exits}"
        if self.shared:
            verdict += f", iterations on threads {self.shared}"
        if self.rejection:
            verdict += f"; given up, since {self.rejection}"
        reasons = (f"  left to Python at {place}: {reason}" for place, reason in self.declined)
        return "\n".join([f"native loop at {self.place}: {verdict}", *reasons])
