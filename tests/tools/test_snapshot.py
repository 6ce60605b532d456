"""The benchmark and the model table call a result correct on this comparison's word."""

import types

import numpy as np
import pytest

from tools.snapshot import MismatchError, compare, snapshot


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (np.float32([100, 0.1]), np.float32([100, 0]), "differs in 1 of 2 places"),
        (np.float32([np.inf, 1]), np.float32([np.inf, 2]), "differs in 1 of 2 places"),
        (np.float32(1), np.float64(1), r"is numpy float32\[\], not numpy float64"),
        ([1], [1, 2], "structure differs"),
        (types.SimpleNamespace(keys=[1]), types.SimpleNamespace(keys=[2]), r"result\.keys\[0\]"),
    ],
)
def test_mismatch_is_found(actual, expected, message):
    with pytest.raises(MismatchError, match=message):
        compare(snapshot(actual), snapshot(expected), "call")


def test_later_writes_to_an_argument_do_not_reach_the_snapshot():
    x = np.zeros(3)
    before = snapshot(None, (x,))
    x += 1
    with pytest.raises(MismatchError, match=r"arguments\[0\] differs in 3 of 3"):
        compare(snapshot(None, (x,)), before, "call")
