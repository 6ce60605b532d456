"""Runs functions under SOT_VERIFY, with lowerings that are right or deliberately wrong."""

import inspect
import warnings

import sot
from sot import _core
from tests.support.compare import assert_same


def reports(monkeypatch, function, *makers):
    """Call it with the arguments of each maker, three times over, and return sot's warnings.

    The results and the arguments must end up as eager's, and native code must have run.
    """
    compared, run_trial = [], _core.run_trial
    monkeypatch.setattr(
        _core, "run_trial", lambda *args: compared.append(run_trial(*args)) or compared[-1]
    )
    translated = sot.symbolic_translate(function)
    with warnings.catch_warnings(record=True) as caught, sot.config(verify=True):
        warnings.simplefilter("always")
        for make in makers * 3:
            actual, expected = make(), make()
            assert_same((translated(*actual), actual), (function(*expected), expected))
    assert any(compared), sot.explain(translated)
    return [str(warning.message) for warning in caught]


def swap_op(monkeypatch, module, right, wrong):
    """Make the lowerings of a table use one graph operation for another."""
    compute = module.compute
    monkeypatch.setattr(
        module, "compute", lambda b, op, *args: compute(b, wrong if op == right else op, *args)
    )


def place_of(function, text):
    """Return the line of a report that names the function's line which holds the text."""
    lines, first = inspect.getsourcelines(function)
    line = first + next(number for number, line in enumerate(lines) if text in line)
    return f"  at {function.__code__.co_filename}:{line} in {function.__qualname__}\n"
