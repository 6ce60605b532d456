"""Arrays whose memory native code must not take at face value."""

import numpy as np
import pytest

import sot
from tests.support.compare import assert_same


def read_only(x):
    x.flags.writeable = False
    return x


KINDS = {
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": lambda x: np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1),
    "field": lambda x: np.array([(item, 1) for item in x], [("x", "f4"), ("tag", "i1")])["x"],
    "read-only": read_only,
    "repeated": lambda x: np.lib.stride_tricks.as_strided(x, strides=(0,)),
    "masked": lambda x: np.ma.array(x, mask=x > 5),
    "rank 0": lambda x: x[2, ...],
    "scalar": lambda x: x[2],
}


def update(x):
    y = x * 2 + 1
    try:
        x += y
    except ValueError as error:
        return y, error
    return y, x


@pytest.mark.parametrize("kind", KINDS)
def test_an_unusual_array_follows_plain_ones(kind):
    translated = sot.symbolic_translate(update)
    for prepare in [np.array] * 2 + [KINDS[kind]] * 3:
        actual, expected = (f(prepare(np.arange(1, 9, dtype="f4"))) for f in (translated, update))
        assert_same(actual, expected)
    assert sot.stats(translated).native_ops > 0
