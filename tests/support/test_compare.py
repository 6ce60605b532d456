"""The comparison is the oracle of most tests, so it must not miss a difference."""

import types

import numpy as np
import pytest

from tests.support.compare import assert_same


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.float32([1, 2]), np.float32([1, 2.001])),
        (np.float64([1]), np.float64([1 + 1e-7])),
        (np.int64([2**62]), np.int64([2**62 + 1])),
        (np.float32([1]), np.float64([1])),
        (np.zeros((1, 2)), np.zeros(2)),
        (np.array(1.0), np.float64(1)),
        (np.float64([np.nan]), np.float64([0])),
        (np.float64([np.inf]), np.float64([-np.inf])),
        (True, 1),
        ([1], (1,)),
        ([1], [1, 1]),
        ({"a": 1, "b": 1}, {"b": 1, "a": 1}),
        (ValueError("a"), ValueError("b")),
        (types.SimpleNamespace(x=1), types.SimpleNamespace(x=2)),
    ],
)
def test_difference_is_found(actual, expected):
    with pytest.raises(AssertionError, match="expected"):
        assert_same(actual, expected)


def test_rounding_and_nan_agree():
    assert_same(np.float32([1 + 1e-6, np.nan]), np.float32([1, np.nan]))


def test_message_names_the_place():
    with pytest.raises(AssertionError, match=r"result\[1\]\['k'\]: 1 of 2 int64 values differ"):
        assert_same([0, {"k": np.int64([1, 2])}], [0, {"k": np.int64([1, 3])}])
