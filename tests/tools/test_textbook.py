"""The textbook kernels, and the figures that their benchmark gives."""

import warnings

import numpy as np
import pytest

from tools.bench.textbook import KERNELS, table
from tools.bench.textbook import measure as measuring
from tools.bench.textbook.kernel import TINY


def measure(name):
    return measuring.measure(name, "sot", TINY, seconds=0, cpu_time=True)


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_runs_without_warnings_and_gives_a_result(name):
    kernel = KERNELS[name]
    before, after = kernel.arguments(TINY), kernel.arguments(TINY)
    with warnings.catch_warnings(action="error"):
        result = kernel.function(*after)
    assert result is not None or not all(map(np.array_equal, before, after))


@pytest.mark.parametrize("name", ["haversine", "cholesky", "ising"])
def test_a_translated_kernel_is_checked_and_timed(name):
    row = measure(name)
    assert row["status"] == "ok", row
    assert row["steady_ms"] > 0


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("heap_sort", lambda a: None),
        ("collatz", lambda n: (0, 0)),
        (
            "asian_option",
            lambda n, rng: (KERNELS["asian_option"].function(n, rng), rng.random())[0],
        ),
    ],
)
def test_a_wrong_write_result_or_random_stream_has_no_time(monkeypatch, name, wrong):
    monkeypatch.setattr(measuring, "_compiled", lambda kernel, mode: wrong)
    row = measure(name)
    assert row["status"] == "wrong"
    assert "steady_ms" not in row


def test_a_mean_covers_the_kernels_that_both_modes_got_right():
    def rows(**times):
        return {mode: {"status": "ok", "steady_ms": ms} for mode, ms in times.items()}

    results = {
        "gemm": rows(numpy=8, sot=4, numba=8),
        "lu": rows(numpy=8, sot=1) | {"numba": {"status": "failed", "detail": "no"}},
    }
    means = {(m["kernels"], m["ratio"]): m["mean"] for m in table.geometric_means(results)}
    assert means["all", "sot/NumPy"] == pytest.approx(4)
    assert means["all", "sot/Numba"] == pytest.approx(2)
    assert means["index loops", "sot/NumPy"] == pytest.approx(8)
    assert ("index loops", "sot/Numba") not in means
    assert "numba FAILED: no" in table.format_kernel("lu", results["lu"])
