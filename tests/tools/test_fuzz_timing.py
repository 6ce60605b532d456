"""What the fuzzer's timing mode runs, and what it counts as slower."""

import math

import pytest

from tools.fuzz.kinds import Case
from tools.fuzz.libraries import library_named
from tools.fuzz.program import Call, Line, Program
from tools.fuzz.timing import Timing
from tools.fuzz.workloads import Workload, scaled_program

NUMPY = library_named("numpy")


@pytest.mark.parametrize(
    ("eager", "translated", "is_slower"),
    [(100, 109, False), (100, 111, True), (1, 1.2, False), (1, 1.3, True), (4, 4.39, False)],
)
def test_only_a_short_call_is_allowed_an_overhead(eager, translated, is_slower):
    assert Timing(eager * 1e-6, translated * 1e-6).is_slower == is_slower


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_programs_grow_large_but_stay_bounded():
    largest = []
    for seed in range(20):
        case = Case(seed, "tensors", "numpy")
        program = scaled_program(case)
        assert program == scaled_program(case)
        workload = Workload(program, NUMPY)
        workload.seconds(lambda *arguments: largest.append(math.prod(arguments[0].shape)), 1)
    assert 50_000 < max(largest) <= 1 << 20


@pytest.mark.parametrize("layout", ["dense", "stepped", "transposed"])
def test_each_call_finds_the_same_values(layout):
    lines = [Line("def program(x, y, z):"), Line("    x += 1"), Line("    return (x,)")]
    setup = f"arguments = [tensor((4, 3), 'float64', {layout!r}) for _ in range(3)]"
    workload, seen = Workload(Program(lines, [Call(setup, 0)]), NUMPY), []
    workload.seconds(lambda *arguments: seen.append(workload.function(*arguments)[0].tolist()), 3)
    assert seen == seen[:1] * 3
