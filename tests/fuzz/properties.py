"""Drives the generators of tools/fuzz with Hypothesis."""

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tools.fuzz.check import check
from tools.fuzz.choices import Choices
from tools.fuzz.kinds import GENERATORS
from tools.fuzz.libraries import library_named


def assert_programs_agree(kind, framework, count):
    """Falling back always agrees, so a good share of the programs must also run native code."""
    library, verdicts = library_named(framework), []

    @st.composite
    def programs(draw):
        choices = Choices(lambda count: draw(st.integers(0, count - 1)))
        return GENERATORS[kind](choices, library)

    @settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def agrees(program):
        verdicts.append(check(program, library))
        assert verdicts[-1].problem is None, f"{verdicts[-1].problem}\n{program}"

    agrees()
    assert sum(verdict.ran_native for verdict in verdicts) > count / 3
    assert kind != "gradients" or any(verdict.differentiated for verdict in verdicts)
