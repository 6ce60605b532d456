"""`tools.libraries` finds changed outcomes, and survives crashes and hangs."""

import pytest

from tools.libraries.__main__ import main
from tools.libraries.modules import find_modules
from tools.libraries.runner import run_module

MODULE = """
import os, pathlib
import numpy as np

SWITCHED = "SOT_ENABLE" in os.environ
with pathlib.Path(__file__).with_name("imports.txt").open("a") as imports:
    imports.write("S" if SWITCHED else "P")

def hot(x):
    return np.tanh(x * 2) + 1

def test_crashes():
    if SWITCHED:
        os._exit(0)

def test_fails():
    assert not SWITCHED

def test_always_fails():
    assert False

def test_rounds(record_property):
    for _ in range(20):
        y = hot(np.ones(100_000))
    record_property("compared", {"y": y[0] + 1e-7 * SWITCHED, "words": ["a", "b"]})

def test_differs(record_property):
    record_property("compared", {"tokens": [1, 2 + SWITCHED]})
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return (tmp_path / "sample_tests.py").write_text


def test_changes_are_listed_and_plain_outcomes_kept(install, tmp_path, capsys):
    install(MODULE)
    for _ in range(2):
        assert main(["sample_tests", f"--cache={tmp_path}"]) == 1
        heading, *changes, _ = capsys.readouterr().out.splitlines()
        assert heading == "sample_tests: 4 of 5 pass; switch: 1 functions translated, 3 changed"
        assert changes[:2] == [
            "  switch: test_crashes: passed -> crashed",
            "  switch: test_fails: passed -> failed",
        ]
        assert "test_differs: other values: result['tokens'] differs" in changes[2]
    assert (tmp_path / "imports.txt").read_text() == "P" + "S" * 8


def test_a_change_in_the_last_bits_is_told_apart(install, tmp_path, capsys):
    install(
        "import numpy as np\n"
        "def hot(x): return (np.tanh(x) * 3).sum(1)\n"
        "def test_repeats():\n"
        "    x = np.random.default_rng(0).random((300, 300))\n"
        "    assert len({hot(x).tobytes() for _ in range(30)}) == 1\n"
    )
    assert main(["sample_tests", f"--cache={tmp_path}"]) == 0
    assert "test_repeats: passed -> failed, by the last bits" in capsys.readouterr().out


def test_a_module_that_hangs_is_given_up(install):
    install("import signal; signal.pause()")
    assert run_module("sample_tests", "plain", "", 0.5).outcomes["(module)"].status == "hung"


def test_a_package_stands_for_its_test_modules():
    assert "numpy.polynomial.tests.test_chebyshev" in find_modules("numpy.polynomial")
    with pytest.raises(LookupError, match="neither a module"):
        find_modules("numpy.absent")
