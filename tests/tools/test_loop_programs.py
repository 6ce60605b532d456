"""Generated loop programs must get far enough to try a compiler, and show what it gets wrong."""

import pytest

import sot
from tools.fuzz.check import _smaller, check
from tools.fuzz.kinds import Case
from tools.fuzz.libraries import library_named
from tools.fuzz.observe import observe

NUMPY = library_named("numpy")


def programs(count):
    return [Case(seed, "loops", "numpy").program() for seed in range(count)]


def test_most_calls_run_to_their_end_and_some_raise_or_warn():
    calls = [
        {fact.where: fact.description for fact in facts}
        for program in programs(300)
        for facts in observe(program, NUMPY)
    ]
    raised = sum("Error" in str(call["result"]) for call in calls)
    warned = sum(bool(call["warnings"]) for call in calls)
    assert 0.03 < raised / len(calls) < 0.2
    assert 0.03 < warned / len(calls) < 0.2


def test_shrinking_never_parts_a_while_from_its_counter():
    smaller = [each.source() for program in programs(40) for each in _smaller(program)]
    loops = [rest for source in smaller for rest in source.split("while ")[1:]]
    assert loops
    assert all("= " in rest.splitlines()[1] for rest in loops)


@pytest.mark.parametrize("fault", ["lost", "doubled"])
def test_an_iteration_too_few_or_too_many_is_noticed(monkeypatch, fault):
    def wrong_range(*bounds):
        values = list(range(*bounds))
        # A planted fault may end a loop before its last iteration.
        return values[:1] + values[1:2] * (0 if fault == "lost" else 2) + values[2:]

    def miscompile(function):
        def call(*arguments):
            function.__globals__["range"] = wrong_range
            try:
                return function(*arguments)
            finally:
                del function.__globals__["range"]

        return call

    monkeypatch.setattr(sot, "symbolic_translate", miscompile)
    monkeypatch.setattr(sot._core, "native_runs", lambda function: (0, 0))
    monkeypatch.setattr(sot._core, "native_loops", lambda function: [])
    monkeypatch.setattr(sot._core, "force_loops", lambda function, period: None)
    chosen = [
        p for p in programs(200) if "in range(n)" in p.source() and "blur" not in p.source(True)
    ]
    assert sum(check(program, NUMPY).problem is not None for program in chosen) > len(chosen) / 2
