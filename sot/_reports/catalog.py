"""What the numbers in a step's records stand for. `opcode/report/catalog.cpp` writes the rows."""

import functools
from types import CodeType
from typing import NamedTuple

from sot import _core
from sot._core import Segment, Step
from sot._events import RawEvent
from sot._places import Place, is_internal
from sot._program.segments import ops_in

#: A path is (parent, code, line). A call outside any program is (name, whether it was recorded).
#: A segment's first site is (outline, names of inputs), and its others hold that one's number.
_paths, _sites = _core.catalog()

#: The sites that have no row: sot's own work, instructions of the user's, and native loops.
OWN_WORK, USER_CODE, _NATIVE_LOOP = 0, 1, 2

Frame = tuple[CodeType, int]


class Site(NamedTuple):
    """Something that takes time."""

    #: "op", "recording" (an op on its first call), "kernel", or "region" (the work around kernels).
    kind: str
    name: str
    #: Paths from the first frame of the site's segment on, with their shares of its time.
    shares: list[tuple[int, float]]
    program: int | None = None
    #: Why an op is not native, and whether it was the planner that declined it.
    reason: str = ""
    is_declined: bool = False


class Subgraph(NamedTuple):
    """The static program of a segment. One that has been compiled since has a second number."""

    segment: Segment
    #: The path to each tensor that it is given.
    inputs: dict[int, str]
    text: str
    ops: list[Step]

    @property
    def name(self) -> str:
        """What the log calls it too."""
        return f"segment {self.segment.serial}"

    @property
    def place(self) -> Place | None:
        """The line of its first call."""
        return next((place_of(step.path) for step in self.ops), None)


class Function(NamedTuple):
    """A translated callable."""

    name: str
    code: CodeType | None
    #: All that it has met, which the engine adds to.
    events: list[RawEvent]


@functools.cache
def subgraph(number: int) -> Subgraph:
    """Look up a program, by its first site."""
    segment, inputs = _sites[number]
    return Subgraph(segment, inputs, segment.text, [x for x in segment.steps if x.kind == "tensor"])


@functools.cache
def _sites_of(program: int) -> list[Site]:
    """List a site for each step, then for each region, and then for each kernel."""
    segment = subgraph(program).segment
    paths, sites = [step.path for step in segment.steps], []
    for position, step in enumerate(segment.steps):
        declined = segment.declined.get(position)
        reason = declined or segment.unplanned or "its native kernel declined these values"
        reason = "it switches a mode" if step.kind == "state" else reason
        sites.append(Site("op", step.name, [(step.path, 1)], program, reason, bool(declined)))
    for region in segment.regions:
        ops = ops_in(segment, region)
        sites.append(Site("region", "launch", [(op.path, 1 / len(ops)) for op in ops], program))
    for name, origins in (kernel for region in segment.regions for kernel in region.kernels):
        shares = [(paths[position], share) for position, share in origins if position < len(paths)]
        sites.append(Site("kernel", name, shares, program))
    return sites


def site(number: int) -> Site | None:
    """Look up a site."""
    if number == _NATIVE_LOOP:
        return Site("kernel", "loop", [(0, 1)])
    match _sites[number]:
        case int(program):
            return _sites_of(program)[number - program]
        case (Segment(), _):
            return _sites_of(number)[0]
        case (name, True):
            return Site("recording", name, [(0, 1)], None, "it was being recorded")
        case (name, False):
            return Site("op", name, [(0, 1)], None, "it ran at a graph break")
    return None


@functools.cache
def _frames(path: int) -> tuple[Frame, ...]:
    frames = []
    while path:
        path, code, line = _paths[path]
        frames.append((code, line))
    return tuple(reversed(frames))


@functools.cache
def own_frames(*paths: int) -> tuple[Frame, ...]:
    """Join paths, and keep the user's frames. If there are none, keep the innermost."""
    frames = [frame for path in paths for frame in _frames(path)]
    own = [frame for frame in frames if not is_internal(frame[0].co_filename)]
    return tuple(own or frames[-1:])


def place_of(*paths: int) -> Place | None:
    """Name the innermost line of the user's."""
    frames = own_frames(*paths)
    return Place.of(*frames[-1]) if frames else None
