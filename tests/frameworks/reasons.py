"""Reads why calls stay with their framework."""

import sot
from tests.support.compare import assert_same


def reasons(function, *args):
    """Compare with eager, and return the name and the reason of each call that is not native."""
    translated = sot.symbolic_translate(function)
    for _ in range(3):
        assert_same(translated(*args), function(*args))
    ops = [op for program in sot.explain(translated).programs for op in program.ops]
    return [(op.name.rpartition(".")[2].strip("_"), op.reason) for op in ops if op.reason]
