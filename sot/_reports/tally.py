"""Sums the activities of steps, by kernel and by framework op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sot._places import Place
from sot._reports import catalog, output
from sot._reports.steps import PARTS, Activity, Totals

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

    def add(self, totals: list[Totals]) -> None:
        """Count a step in."""
        self.count += 1
        for key, nanoseconds, calls, moved, flops in totals:
            if total := self._totals.get(key):
                total[0] += nanoseconds
                total[1] += calls
                total[2] += moved
                total[3] += flops
            else:
                self._totals[key] = [nanoseconds, calls, moved, flops]

    def __add__(self, other: Tally) -> Tally:
        both = Tally()
        for tally in self, other:
            both.add([(key, *total) for key, total in list(tally._totals.items())])
        both.count = self.count + other.count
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
        return [Kernel(name, lines, *total) for name, lines, *_, total in self._grouped("kernel")]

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
