"""Sums the activities of steps, by kernel and by framework op."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sot._places import Place
from sot._reports import catalog, output
from sot._reports.steps import PARTS, Activity, DeviceRun, Totals, lock

_GB = 2**30


class Total(NamedTuple):
    """What an activity has come to."""

    calls: int
    time: float
    bytes: int
    flops: int


class Kernel(NamedTuple):
    """The native kernels that have one name and the same lines. Times are in seconds."""

    name: str
    lines: tuple[Place, ...]
    calls: int
    time: float
    bytes: int
    flops: int
    #: "cpu" or "cuda". The time of the latter is the device's, and is in no part of a step.
    device: str = "cpu"

    @property
    def gb_per_second(self) -> float:
        """The rate at which it moves memory, in 2**30 bytes."""
        return self.bytes / _GB / self.time if self.time else 0.0

    @property
    def gflop_per_second(self) -> float:
        """The rate at which it computes."""
        return self.flops / 1e9 / self.time if self.time else 0.0


class Op(NamedTuple):
    """The calls of one of a framework's own operations from one line."""

    name: str
    lines: tuple[Place, ...]
    calls: int
    time: float
    #: Why it is not native.
    reason: str
    #: Whether the compiler gave that reason, so that it holds for every call.
    declined: bool


def lines_of(activity: Activity) -> tuple[Place, ...]:
    """List the user's lines that an activity belongs to."""
    site = catalog.site(activity.site)
    paths = [path for path, _ in site.shares] if site else [0]
    return tuple(sorted(filter(None, {catalog.place_of(activity.path, path) for path in paths})))


class Tally:
    """The totals of some steps."""

    def __init__(self) -> None:
        self.count = 0
        self._totals: dict[int, list[int]] = {}
        self._enqueued: collections.deque[DeviceRun] = collections.deque()
        self._on_device: Tally | None = None

    def add(self, totals: list[Totals], enqueued: Sequence[tuple[Any, ...]] = ()) -> None:
        """Count a step in, with its "device" records."""
        self.count += 1
        if enqueued:
            self._enqueued += map(DeviceRun._make, enqueued)
            self._collect(waits=False)
        for key, nanoseconds, calls, moved, flops in totals:
            if total := self._totals.get(key):
                total[0] += nanoseconds
                total[1] += calls
                total[2] += moved
                total[3] += flops
            else:
                self._totals[key] = [nanoseconds, calls, moved, flops]

    def _collect(self, *, waits: bool) -> Tally:
        """Return the totals of the kernels that a device has run. A step never waits for them."""
        with lock:
            self._on_device = self._on_device or Tally()
            while self._enqueued and (times := self._enqueued[0].read(waits)) is not None:
                timed = zip(times, self._enqueued.popleft().kernels, strict=False)
                self._on_device.add([(key, time, 1, *work) for time, (key, *work) in timed])
            return self._on_device

    def __add__(self, other: Tally) -> Tally:
        both = Tally()
        for tally in self, other:
            both.add([(key, *total) for key, total in list(tally._totals.items())])
            both._enqueued += tally._enqueued
        both.count = self.count + other.count
        if self._on_device or other._on_device:
            both._on_device = (self._on_device or Tally()) + (other._on_device or Tally())
        return both

    def __iter__(self) -> Iterator[tuple[Activity, Total]]:
        for key, (nanoseconds, calls, *rest) in list(self._totals.items()):
            yield Activity.of(key), Total(calls, nanoseconds / 1e9, *rest)

    def parts(self) -> dict[str, float]:
        """Give the seconds of each part."""
        seconds = dict.fromkeys(PARTS, 0.0)
        for activity, total in self:
            seconds[activity.part] += total.time
        return seconds

    def _grouped(self, *kinds: str) -> list[tuple[Any, ...]]:
        groups: dict[tuple[str, tuple[Place, ...], str, bool], list[Total]] = {}
        for activity, total in self:
            if (site := catalog.site(activity.site)) and site.kind in kinds:
                key = site.name, lines_of(activity), site.reason, site.is_declined
                groups.setdefault(key, []).append(total)
        rows = [(*key, Total(*map(sum, zip(*all_, strict=True)))) for key, all_ in groups.items()]
        return sorted(rows, key=lambda row: -row[-1].time)

    def kernels(self) -> list[Kernel]:
        """List the native kernels, the slowest first."""
        found = [
            Kernel(name, lines, *total)._replace(device=device)
            for device, tally in (("cpu", self), ("cuda", self._collect(waits=True)))
            for name, lines, *_, total in tally._grouped("kernel")
        ]
        return sorted(found, key=lambda kernel: -kernel.time)

    def ops(self) -> list[Op]:
        """List the framework's ops, the slowest first."""
        return [
            Op(name, lines, total.calls, total.time, reason, declined)
            for name, lines, reason, declined, total in self._grouped("op", "recording")
        ]

    def data(self) -> dict[str, Any]:
        """Give the kernels and ops for JSON."""
        return {"kernels": list(map(_data, self.kernels())), "ops": list(map(_data, self.ops()))}

    def tables(self, most: int) -> list[str]:
        """Lay out the `most` slowest kernels and ops."""
        rates = {"GB/s": "r", "GFLOP/s": "r"}
        return [
            _listing("native (static) kernels", self.kernels(), most, rates),
            _listing("framework (eager) ops", self.ops(), most, {"not native because": "l"}),
        ]


def _data(item: Kernel | Op) -> dict[str, Any]:
    data = {**item._asdict(), "lines": list(map(str, item.lines))}
    if isinstance(item, Op):
        return data
    return {**data, "gb_per_second": item.gb_per_second, "gflop_per_second": item.gflop_per_second}


def _row(item: Kernel | Op) -> list[object]:
    row = [item.name, output.short(item.lines), item.calls, output.duration(item.time)]
    if isinstance(item, Op):
        return [*row, item.reason]
    if item.device != "cpu":
        row[0] = f"{item.name} ({item.device})"
    return [*row, output.figure(item.gb_per_second), output.figure(item.gflop_per_second)]


def _listing(title: str, items: Sequence[Kernel | Op], most: int, columns: dict[str, str]) -> str:
    calls, time = sum(item.calls for item in items), sum(item.time for item in items)
    if not items:
        return f"{title}: 0 calls"
    headers = ["name", "lines", "calls", "time", *columns]
    lines = [
        f"{title}: {calls} call{'s' * (calls != 1)}, {output.duration(time)}",
        output.table(headers, map(_row, items[:most]), "llrr" + "".join(columns.values())),
    ]
    if rest := items[most:]:
        lines.append(f"and {len(rest)} more, {output.duration(sum(item.time for item in rest))}")
    return "\n".join(lines)
