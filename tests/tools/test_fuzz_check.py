"""The fuzzer's checker allows only the differences that the docs name."""

import pytest

from tools.fuzz.check import _difference
from tools.fuzz.libraries import library_named
from tools.fuzz.observe import observe
from tools.fuzz.program import Call, Line, Program

LOG, SUM, MATMUL = "np.log(x * 0)", "x.sum()", "x @ x"


def difference(eager, translated):
    """Compare two bodies, as if the second were the translation of the first."""
    library, facts = library_named("numpy"), []
    for body in (eager, translated):
        lines = [Line("def program(x):"), *(Line(f"    {text}") for text in body)]
        program = Program(lines, [Call("arguments = (np.full(2, 1e308),)", 0)])
        facts += observe(program, library)
    return _difference(program, library, *facts)


@pytest.mark.parametrize(
    ("eager", "translated"),
    [
        ([LOG], [f"{LOG}; {LOG}"]),
        ([LOG, "pass"], ["pass", LOG]),
        ([f"{LOG}; {SUM}"], [f"{SUM}; {LOG}"]),
        ([SUM], ["pass"]),
        (["pass"], [MATMUL]),
    ],
    ids=["count", "line", "order", "a sum that overflows", "a matmul that overflows only natively"],
)
def test_warnings_must_agree(eager, translated):
    assert difference(eager, eager) is None
    assert difference(eager, translated).startswith("warnings: ")


def test_a_matmul_may_be_finite_where_numpy_overflows():
    assert difference([f"return {MATMUL}"], ["return np.float64(1)"]) is None
