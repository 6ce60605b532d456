"""Receives each step from the engine, and hands it to whoever has subscribed."""

import enum
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from sot import _core, _locks
from sot._errors import is_interruption
from sot._reports import output
from sot._reports.catalog import Function

#: In the order of `Part` in `opcode/replay/observer.h`.
PARTS = ("translation", "compilation", "guards", "native", "framework", "python")

#: An activity's key, nanoseconds, calls, bytes and FLOPs.
Totals = tuple[int, ...]
_TOTALS = struct.Struct("5q")


class Detail(enum.IntEnum):
    """How much the records must say about subgraphs; as in `opcode/report/reporter.h`."""

    NEW_SUBGRAPHS = 0
    ALL_SUBGRAPHS = 1
    TENSORS = 2


class Activity(NamedTuple):
    """What time is spent on."""

    part: str
    site: int
    #: The frames that come before the site's own.
    path: int

    @classmethod
    def of(cls, key: int) -> Self:
        """Unpack the engine's key."""
        return cls(PARTS[key & 7], key >> 3 & 0xFFFFFFFF, key >> 35)


class Run(NamedTuple):
    """One run of a subgraph."""

    program: int
    is_new: bool
    #: Pairs of a tensor's numbers: in the subgraph, and in the step.
    inputs: tuple[tuple[int, int], ...]
    outputs: tuple[tuple[int, int], ...]


class DeviceRun(NamedTuple):
    """The kernels of one region on a CUDA stream, which may run long after their step."""

    #: Takes whether it may wait. Gives the nanoseconds of each kernel, or None if it is too early.
    read: Callable[[bool], tuple[int, ...] | None]
    #: The key of each one's activity, its bytes and its FLOPs.
    kernels: tuple[tuple[int, int, int], ...]


class RawStep(NamedTuple):
    """One call of a translated function. Times are those of `time.perf_counter_ns`."""

    begin: int
    end: int
    packed_totals: bytes
    packed_spans: bytes
    #: Kinds with their fields: "function" (a `Function`), "subgraph" (those of a `Run`),
    #: "translation" (a path), "event" (a time and a `RawEvent`) and "device" (a `DeviceRun`'s).
    records: list[tuple[str, tuple[Any, ...]]]

    def unpack(self) -> tuple[list[Totals], list[int]]:
        """Give the totals of each activity, and the nanoseconds of each part."""
        totals, parts = list(_TOTALS.iter_unpack(self.packed_totals)), [0] * len(PARTS)
        for total in totals:
            parts[total[0] & 7] += total[1]
        return totals, parts

    def find(self, kind: str) -> list[tuple[Any, ...]]:
        """List the fields of the records of one kind."""
        return [fields for found, fields in self.records if found == kind]

    @property
    def function(self) -> Function:
        """What was called."""
        return Function(*self.records[0][1][0])


def unpack_spans(packed: bytes) -> Iterator[tuple[Activity, int, int]]:
    """Give the activities of a step in order, with the times at which they began and ended."""
    return ((Activity.of(key), begin, end) for key, begin, end in struct.iter_unpack("3q", packed))


Subscriber = Callable[[RawStep], None]

#: Held while a step is handed out, so that subscribers need no lock of their own.
lock = _locks.reports
_subscribers: dict[Subscriber, Detail] = {}


def _deliver(begin: int, end: int, packed: tuple[bytes, bytes], records: list[Any]) -> None:
    step = RawStep(begin, end, *packed, records)
    with lock:
        for subscriber in list(_subscribers):
            try:
                subscriber(step)
            except Exception as error:  # The user's program must go on.
                if is_interruption(error):
                    raise
                output.warn(f"sot could not report a step: {error!r}")


def subscribe(subscriber: Subscriber, detail: Detail | None = Detail.NEW_SUBGRAPHS) -> None:
    """Have a function called after each step; or, with no detail, no longer."""
    with lock:
        if detail is None:
            _subscribers.pop(subscriber, None)
        else:
            _subscribers[subscriber] = detail
        wanted = max(_subscribers.values(), default=Detail.NEW_SUBGRAPHS)
        _core.listen_to_steps(_deliver if _subscribers else None, int(wanted))
