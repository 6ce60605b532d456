"""Holds measurements against the targets for CUDA kernels."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

from tools.bench.measure import Row

_LEAST_SHARE, _LEAST_LEAD, _LEAST_WARMUP_LEAD = 0.8, 1.2, 30


class Finding(NamedTuple):
    """One line of the report. What could not be checked has not passed."""

    subject: str
    passed: bool
    detail: str
    is_measured: bool = True


def _failure(subject: str, row: Row) -> Finding:
    return Finding(subject, False, f"{row['status']}: {row['detail']}", is_measured=False)


def judge_bandwidth(row: Row) -> Finding:
    subject = f"{_LEAST_SHARE:.0%} of the copy bandwidth"
    if row["status"] != "ok":
        return _failure(subject, row)
    shares = ", ".join(f"{name} {share:.0%}" for name, share in row["shares"].items())
    passed = min(row["shares"].values()) >= _LEAST_SHARE
    return Finding(subject, passed, f"{shares} of {row['copy_gb_s']:.0f} GB/s")


def judge_workloads(ours: Mapping[str, Row], rivals: Mapping[str, Row]) -> list[Finding]:
    """Take the rows of sot and of its rival, by workload. Means are geometric."""
    failures = [
        _failure(f"{name} under {engine}", row)
        for engine, rows in (("sot", ours), ("its rival", rivals))
        for name, row in rows.items()
        if row["status"] != "ok"
    ]
    if failures:
        return failures
    lead = statistics.geometric_mean(ours[n]["speedup"] / rivals[n]["speedup"] for n in ours)
    start = statistics.geometric_mean(rivals[n]["warmup_s"] / ours[n]["warmup_s"] for n in ours)
    slowest = min(ours, key=lambda name: ours[name]["speedup"])
    least = ours[slowest]["speedup"]
    idle = [name for name, row in ours.items() if not row["native"]]
    return [
        Finding("kernels in every workload", not idle, f"none in {idle}" if idle else ""),
        Finding(f"{_LEAST_LEAD} times as fast as Inductor", lead >= _LEAST_LEAD, f"{lead:.2f}"),
        Finding("never below eager", least >= 1, f"least {least:.2f}, on {slowest}"),
        Finding(
            f"a warm-up {_LEAST_WARMUP_LEAD} times shorter than Inductor's",
            start >= _LEAST_WARMUP_LEAD,
            f"{start:.1f}",
        ),
    ]
