"""The global switch makes machine code of a loop that CPython has begun."""

import textwrap

import pytest

import sot
from sot import _switch
from tests.support.loops import floats, observe, runs

SCRIPT = """
def weight(x):
    return x * gain + i

total, gain, marks = 0, 0.5, []
for i in range(len(a) + extra):
    gain = 1 - gain * 0.5
    total += weight(a[i])
    a[i] = total % 3
    if i % 5000 == 0:
        marks.append(total)
"""
IN_MAIN = f"def main(a):\n{textwrap.indent(SCRIPT, '    ')}\n    return marks\nmarks = main(a)"


def execute(source, extra):
    def script(scope):
        try:
            exec(compile(source, "script.py", "exec"), scope)
        finally:
            for name in [name for name in scope if name.startswith("__")]:
                del scope[name]

    return observe(script, [{"__name__": "script", "a": floats(60_000), "extra": extra}])


@pytest.mark.parametrize("extra", [0, 1], ids=["ends", "raises"])
@pytest.mark.parametrize("source", [SCRIPT, IN_MAIN], ids=["module", "main"])
def test_a_loop_that_runs_once(source, extra):
    expected, entered, translate = execute(source, extra), [], _switch._translate
    assert bool(expected["raised"]) == bool(extra)
    sot.enable()
    try:
        sot._core.start_global_mode(lambda f: entered.append(translate(f)) or entered[-1])
        actual = execute(source, extra)
    finally:
        sot.disable()
    assert actual == expected
    assert sum(map(runs, entered)) > 0
