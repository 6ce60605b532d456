import paddle
import pytest

import sot
from tests.frameworks import edges
from tests.frameworks.paddle_library import PADDLE
from tests.frameworks.spec_checks import check_native


@pytest.mark.parametrize("dtype", [*edges.SIGNED, "uint8"])
def test_division(dtype):
    is_wide = dtype in ("int32", "int64")
    # Paddle has no remainder of narrow integers. Its shifts have no lowering.
    for source in ("x // y", "x % y") if is_wide else ("x // y",):
        edges.check_division(PADDLE, source, dtype, overflows=not is_wide)


@pytest.mark.parametrize("dtype", [*edges.SIGNED, "uint8"])
def test_casts(dtype):
    edges.check_casts(PADDLE, f"x.astype('{dtype}')", dtype)


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("paddle.gather(x, y)", "int32"),
        ("paddle.gather(x, y, axis=1)", "int64"),
        ("paddle.gather_nd(x, y[:, None])", "int64"),
        ("paddle.index_select(x, y)", "int64"),
        ("paddle.index_sample(x, y[:, None])", "int64"),
        ("paddle.take_along_axis(x, y[:, None], 0, broadcast=False)", "int64"),
        ("F.embedding(y, x)", "int64"),
        ("F.one_hot(y, 5)", "int64"),
    ],
)
def test_indices(source, dtype):
    # From an empty table, these give uninitialised memory.
    is_defined = not source.startswith("paddle.gather")
    # Paddle takes -1 for "no padding index", and skips the bounds check of an index that equals
    # it, so eager reads in front of the table. It does check -5 and the indices beyond the table.
    minus_one = not source.startswith("F.embedding")
    edges.check_indices(PADDLE, source, dtype, empty_tables=is_defined, minus_one=minus_one)


@pytest.mark.parametrize("source", ["x[y]", "x[y, y]"])
def test_subscripts(source):
    edges.check_indices(PADDLE, source, "int64", checked=False, empty_tables=False)


@pytest.mark.parametrize("call", ["matmul(x, w", "clip(x, 0, 1", "exp(x"])
def test_out_may_be_none(call):
    check_native(PADDLE, f"paddle.{call}, out=None)")


def test_a_variance_without_freedom_warns_once_before_an_error():
    def function(x, index):
        return x.std(-1), paddle.index_select(x, index)

    translated = sot.symbolic_translate(function)
    x = paddle.ones([1])
    with pytest.warns(UserWarning, match="Degrees of freedom"):
        translated(x, paddle.to_tensor([0]))
    with (
        pytest.warns(UserWarning, match="freedom") as caught,
        pytest.raises(ValueError, match="ndex"),
    ):
        translated(x, paddle.to_tensor([3]))
    assert len(caught) == 1
