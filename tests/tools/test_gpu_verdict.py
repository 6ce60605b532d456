"""The verdict of `tools/dev check-gpu`."""

import pytest

from tools.gpu.verdict import judge_bandwidth, judge_workloads


def row(speedup, warmup_s, native=True):
    return {"status": "ok", "speedup": speedup, "warmup_s": warmup_s, "native": native}


@pytest.mark.parametrize(
    ("second", "passed"),
    [
        (row(3, 0.5), [True, True, True, True]),
        (row(3, 0.5, native=False), [False, True, True, True]),
        (row(1.1, 0.5), [True, False, True, True]),
        (row(0.9, 0.5), [True, False, False, True]),
        (row(3, 9), [True, True, True, False]),
        ({"status": "timeout", "detail": "over 5 s"}, [False]),
    ],
)
def test_each_target_can_be_missed(second, passed):
    rivals = dict.fromkeys("ab", row(2, 30))
    findings = judge_workloads({"a": row(3, 0.5), "b": second}, rivals)
    assert [finding.passed for finding in findings] == passed


def test_the_slowest_kernel_decides_the_bandwidth():
    measured = {"status": "ok", "copy_gb_s": 1000}
    assert judge_bandwidth(measured | {"shares": {"a": 0.9, "b": 0.81}}).passed
    assert not judge_bandwidth(measured | {"shares": {"a": 0.99, "b": 0.79}}).passed
