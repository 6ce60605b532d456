"""What the numbers in a step's records stand for. `opcode/report/catalog.cpp` writes the rows."""

from __future__ import annotations

import functools
from types import CodeType
from typing import NamedTuple

from sot import _core
from sot._events import RawEvent
from sot._places import Place, is_internal

#: Paths are rows of (parent, code, line); the other rows are those of `Site` and `Subgraph`.
_paths, _sites, _programs = _core.catalog()

#: The two sites that have no row: sot's own work, and instructions of the user's.
OWN_WORK, USER_CODE = 0, 1

Frame = tuple[CodeType, int]


class Site(NamedTuple):
    """Something that takes time."""

    #: "op", "recording" (an op on its first call), "kernel", or "region" (the work around kernels).
    kind: str
    name: str
    #: Paths from the first frame of the site's segment on, with their shares of its time.
    shares: tuple[tuple[int, float], ...]
    #: Why an op is not native.
    reason: str
    program: int | None


class Node(NamedTuple):
    """A tensor call of a subgraph. Tensors are numbered within the subgraph."""

    name: str
    path: int
    #: The native region that holds it, or -1.
    region: int
    reads: tuple[int, ...]
    makes: tuple[int, ...]


class Subgraph(NamedTuple):
    """The static program of a segment. One that has been compiled since has a second row."""

    serial: int
    text: str
    nodes: tuple[Node, ...]
    layouts: tuple[str, ...]
    #: The path to each tensor that it is given.
    inputs: dict[int, str]
    outputs: tuple[int, ...]

    @property
    def name(self) -> str:
        """What the log calls it too."""
        return f"segment {self.serial}"

    @property
    def place(self) -> Place | None:
        """The line of its first call."""
        return place_of(self.nodes[0].path) if self.nodes else None


class Function(NamedTuple):
    """A translated callable."""

    name: str
    code: CodeType | None
    #: All that it has met, which the engine adds to.
    events: list[RawEvent]


def site(number: int) -> Site | None:
    """Look up a site."""
    return Site(*_sites[number]) if number > USER_CODE else None


@functools.cache
def subgraph(number: int) -> Subgraph:
    """Look up a program."""
    serial, text, nodes, *rest = _programs[number]
    return Subgraph(serial, text, tuple(Node(*node) for node in nodes), *rest)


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
    return tuple(
        [frame for frame in frames if not is_internal(frame[0].co_filename)] or frames[-1:]
    )


def place_of(*paths: int) -> Place | None:
    """Name the innermost line of the user's."""
    frames = own_frames(*paths)
    return Place.of(*frames[-1]) if frames else None
