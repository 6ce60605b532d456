"""The speed targets, and whether a set of measurements meets them."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tools.bench.measure import Row
from tools.bench.workload import FUNCTION_GROUPS, MODEL_GROUPS

#: Every engine but these competes with sot.
NOT_PEERS = ("eager", "sot")
MOST_EXTRA_MB = 100


class Verdict(NamedTuple):
    """One target. `met` is None if the measurements lack what it needs."""

    subject: str
    target: str
    measured: str
    met: bool | None

    @property
    def word(self) -> str:
        return {True: "met", False: "missed", None: "not measured"}[self.met]


class Results:
    """The correct measurements, by workload and engine."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = {(row["workload"], row["engine"]): row for row in rows}
        self.own = [row for row in rows if row["engine"] == "sot" and row["status"] == "ok"]
        self.broken = [row for row in rows if row["engine"] == "sot" and row["status"] != "ok"]

    def find(self, workload: str, engine: str) -> Row | None:
        row = self._rows.get((workload, engine))
        return row if row and row["status"] == "ok" else None

    def best_peer(self, workload: str) -> Row | None:
        engines = [e for name, e in self._rows if name == workload and e not in NOT_PEERS]
        peers = filter(None, (self.find(workload, engine) for engine in engines))
        return max(peers, key=lambda row: row["speedup"], default=None)

    def pairs(self, engine: str, groups: Sequence[str] = ()) -> list[tuple[Row, Row]]:
        """Return sot's row and that of `engine`, for each workload of `groups` that both ran."""
        found = [(row, self.find(row["workload"], engine)) for row in self.own]
        return [
            (own, peer)
            for own, peer in found
            if peer and own["group"] in (groups or [own["group"]])
        ]


#: How many times better sot did, by workload.
Ratios = dict[str, float]


def _faster(pairs: Sequence[tuple[Row, Row]]) -> Ratios:
    return {own["workload"]: own["speedup"] / peer["speedup"] for own, peer in pairs}


def _sooner(pairs: Sequence[tuple[Row, Row]], key: str) -> Ratios:
    return {
        own["workload"]: peer[key] / own[key] for own, peer in pairs if key in own and key in peer
    }


def _on_average(subject: str, target: str, ratios: Ratios, least: float) -> Verdict:
    if not ratios:
        return Verdict(subject, target, "", None)
    mean = statistics.geometric_mean(ratios.values())
    return Verdict(subject, target, f"{mean:.3g}x (mean of {len(ratios)})", mean >= least)


def _on_each(
    subject: str, target: str, values: Ratios, passes: Callable[[float], bool], worst: str = "least"
) -> Verdict:
    """Name the worst workload, or all that miss."""
    if not values:
        return Verdict(subject, target, "", None)
    ranked = sorted(values, key=values.__getitem__, reverse=worst == "most")
    missing = [name for name in ranked if not passes(values[name])]
    form = "{:+.0f} MB" if worst == "most" else "{:.3g}x"
    shown = ", ".join(f"{form.format(values[name])} on {name}" for name in missing or ranked[:1])
    return Verdict(subject, target, shown if missing else f"at {worst} {shown}", not missing)


def _steady_state(results: Results) -> Iterator[Verdict]:
    speedups = {row["workload"]: row["speedup"] for row in results.own}
    small = {row["workload"]: row["speedup"] for row in results.own if row["group"] == "overhead"}
    yield _on_average("overhead", "5x eager", small, 5)
    numba = _faster(results.pairs("numba", ["overhead"]))
    yield _on_each("overhead", "ahead of Numba", numba, lambda ratio: ratio > 1)
    for group, engine, name, least in (
        ("fusion", "inductor", "Inductor", 2),
        ("inference", "inductor_freezing", "Inductor with freezing", 1.3),
        ("training", "inductor", "Inductor", 1.3),
        ("decode", "inductor", "Inductor", 1.7),
    ):
        yield _on_average(group, f"{least}x {name}", _faster(results.pairs(engine, [group])), least)
    yield _on_each("each workload", "never below eager", speedups, lambda ratio: ratio >= 1)
    peers = [(row, results.best_peer(row["workload"])) for row in results.own]
    best = _faster([(own, peer) for own, peer in peers if peer])
    yield _on_each("each workload", "0.9x its best peer", best, lambda ratio: ratio >= 0.9)
    paddle = _faster(results.pairs("to_static"))
    yield _on_each("Paddle workloads", "ahead of to_static", paddle, lambda ratio: ratio > 1)


def _start_and_memory(results: Results) -> Iterator[Verdict]:
    for subject, groups, key, least in (
        ("warm-up of functions, empty cache", FUNCTION_GROUPS, "warmup_s", 50),
        ("warm-up of models, empty cache", MODEL_GROUPS, "warmup_s", 10),
        ("warm-up of models, warm cache", MODEL_GROUPS, "cached_warmup_s", 5),
    ):
        ratios = _sooner(results.pairs("inductor", groups), key)
        yield _on_average(subject, f"{least}x sooner than Inductor", ratios, least)
    extra = {
        own["workload"]: own["peak_rss_mb"] - eager["peak_rss_mb"]
        for own, eager in results.pairs("eager")
    }
    target = f"eager's plus {MOST_EXTRA_MB} MB"
    yield _on_each("peak memory", target, extra, lambda mb: mb <= MOST_EXTRA_MB, worst="most")


def verdicts(rows: Sequence[Row]) -> list[Verdict]:
    """Judge every target. A mean covers the workloads that both sot and the peer ran."""
    results = Results(rows)
    failed = ", ".join(f"{row['workload']}: {row['status']}" for row in results.broken)
    ran = f"{len(results.own)} of {len(results.own) + len(results.broken)}"
    correct = Verdict("each workload", "matches eager", failed or ran, not failed)
    judged = [correct] if results.own or failed else []
    return [*judged, *_steady_state(results), *_start_and_memory(results)]
