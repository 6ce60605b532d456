"""The tools that report crashes must survive them."""

import signal

from tools.isolation import Crash, run_isolated


def test_work_goes_on_after_a_crash():
    # SIGCHLD is ignored by default, so raising it just returns.
    signals = [signal.SIGCHLD, signal.SIGKILL, signal.SIGCHLD]
    results = [result for _, result in run_isolated(signal.raise_signal, signals, timeout=120)]
    assert results == [None, Crash("killed by SIGKILL", ""), None]


def test_uncaught_exception_is_reported_with_its_traceback():
    results = dict(run_isolated(int, ["1", "one", "2"], timeout=120))
    assert (results["1"], results["2"]) == (1, 2)
    assert results["one"].reason == "exited with status 1"
    assert "ValueError: invalid literal" in results["one"].log
