"""The simulator against CPython, whole and with an exit forced at every instruction."""

import pytest

import sot
from sot import _core
from tests.opcode.programs import PROGRAMS
from tests.support import inputs
from tests.support.compare import assert_same

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)


def observe(function, calls=3):
    inputs.reseed()
    seen = []
    for _ in range(calls):
        x, log = inputs.array(4), []
        seen.append((function(x, log), x, log))
    return seen


@each_program
def test_is_captured_whole(program):
    translated = sot.symbolic_translate(program, strict=True)
    assert_same(observe(translated), observe(program))
    stats = sot.stats(translated)
    assert (stats.translations, stats.graphs, stats.cache_hits) == (1, 1, 2)


@each_program
@pytest.mark.parametrize("period", [1, 2, 3, 7])
def test_survives_a_break_at_every_instruction(program, period):
    translated = sot.symbolic_translate(program, backend="replay")
    _core.force_exits(translated, "break", period)
    assert_same(observe(translated, 5), observe(program, 5))
    assert sot.stats(translated).translations > 1


@each_program
@pytest.mark.parametrize("kind", ["deoptimize", "break"])
def test_survives_a_first_exit_at_every_instruction(program, kind):
    expected = observe(program)
    for position in range(1, 10_000):
        translated = sot.symbolic_translate(program, backend="replay")
        _core.force_exits(translated, kind, position)
        assert_same(observe(translated), expected)
        stats = sot.stats(translated)
        if stats.cache_hits == 2 and stats.translations == 1:
            break
    assert 5 < position < 9_999
