"""Generated NumPy programs against eager execution."""

import pytest

from tests.fuzz.properties import assert_programs_agree


@pytest.mark.parametrize(
    ("kind", "count"), [("python", 200), ("loops", 100), ("shared", 100), ("tensors", 200)]
)
def test_generated_programs_agree_with_eager(kind, count):
    assert_programs_agree(kind, "numpy", count)
