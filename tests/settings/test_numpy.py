"""NumPy's settings, and what an array holds besides its layout."""

import warnings

import numpy as np
import pytest

import sot
from sot import _core
from tests.support.compare import assert_same


def warm(f, *args):
    translated = sot.symbolic_translate(f)
    for _ in range(3):
        translated(*args)
    assert _core.native_runs(translated)[0] > 0
    return translated


@pytest.mark.parametrize(
    "dtype", [np.dtype("i4", metadata={"enum": 1}), np.dtype(("i4", [("a", "i2"), ("b", "i2")]))]
)
def test_copy_keeps_the_metadata_and_fields_of_its_dtype(dtype):
    translated = warm(lambda x: (x.copy(), x * 2 + 1), np.ones(100, "i4"))
    for _ in range(3):
        copy, _ = translated(np.ones(100, "i4").view(dtype))
        assert (copy.dtype.metadata, copy.dtype.names) == (dtype.metadata, dtype.names)


def test_write_to_a_broadcast_array_warns():
    def update(x):
        x += 1
        x *= 2

    translated = warm(update, np.ones(100)[None])
    x = np.broadcast_arrays(np.ones(100), np.ones((1, 100)))[0]
    with pytest.warns(DeprecationWarning, match="broadcast_arrays"):
        translated(x)
    assert (x == 4).all()


def test_error_callback_is_called_once():
    translated, seen = warm(lambda x: np.log(x) * 2 + 1, np.ones(100)), []
    with np.errstate(divide="call", call=lambda kind, flag: seen.append(kind)):
        assert (translated(np.zeros(100)) == -np.inf).all()
    assert seen == ["divide by zero"]


def test_print_options_are_read_at_each_call():
    translated = warm(lambda x: (str(x * 2 + 1), repr((x * 2 + 1).sum())), np.full(2, 1 / 3))
    with np.printoptions(precision=2, legacy="1.25"):
        assert translated(np.full(2, 1 / 4)) == ("[1.5 1.5]", "3.0")
        assert translated(np.full(2, 1 / 3))[0] == "[1.67 1.67]"


def test_promotion_follows_the_present_rules():
    """NumPy 2.0 and 2.1 can go back to the old rules, where a scalar's value decides."""
    x = np.ones(100, "u1")
    translated = warm(lambda x, k: (x * 2 + k, np.result_type(x, k)), x, np.int64(3))
    assert translated(x, np.int64(3))[0].dtype == "i8"
    if hasattr(np, "_set_promotion_state"):
        np._set_promotion_state("legacy")
        try:
            with warnings.catch_warnings(action="ignore"):
                found = [translated(x, np.int64(k)) for k in (3, 3, 3, 300)]
        finally:
            np._set_promotion_state("weak")
        assert [(y.dtype, dtype) for y, dtype in found] == [("u1", "u1")] * 3 + [("u2", "u2")]


def test_a_count_is_an_int_or_a_scalar_as_the_release_has_it():
    def f(x):
        count = np.count_nonzero(x * 2 > 1)
        return x * count + 1, count

    translated = warm(f, np.ones(100))
    for ones in (100, 7, 8, 0, 9, 9):
        x = np.arange(100.0) < ones
        assert_same(translated(x * 1.0), f(x * 1.0))


def test_metadata_is_that_of_the_present_dtype():
    translated = sot.symbolic_translate(lambda x, dtype: (x.astype(dtype) * 2, dtype.metadata))
    for metadata in [None] * 3 + [{"cat": 1}] * 3 + [{"dog": 1}, None]:
        dtype = np.dtype("i4", metadata=metadata) if metadata else np.dtype("i4")
        assert translated(np.ones(100), dtype)[1] == metadata
