"""Generated PyTorch programs against eager execution."""

import pytest

from tests.fuzz.properties import assert_programs_agree


@pytest.mark.parametrize(
    ("kind", "count"),
    [("python", 80), ("elements", 40), ("shared", 20), ("tensors", 200), ("gradients", 120)],
)
def test_generated_programs_agree_with_eager(kind, count):
    assert_programs_agree(kind, "torch", count)
