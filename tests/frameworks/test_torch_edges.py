import pytest

from tests.frameworks import edges
from tests.frameworks.torch_library import TORCH

# PyTorch has no arithmetic on its wider unsigned types.
each_integer = pytest.mark.parametrize("dtype", [*edges.SIGNED, "uint8"])


@each_integer
@pytest.mark.parametrize(
    "source", ["x // y", "x % y", "torch.fmod(x, y)", "torch.div(x, y, rounding_mode='trunc')"]
)
def test_division(source, dtype):
    crashes = "trunc" in source and dtype in ("int32", "int64")
    edges.check_division(TORCH, source, dtype, overflows=not crashes)


@each_integer
def test_shifts(dtype):
    edges.check_shifts(TORCH, "x << y, x >> y", dtype)


@pytest.mark.parametrize("dtype", edges.SIGNED + edges.UNSIGNED)
def test_casts(dtype):
    edges.check_casts(TORCH, f"x.to(torch.{dtype})", dtype)


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("x[y]", "int32"),
        ("x[:, y]", "int64"),
        ("x[y, y]", "int64"),
        ("(x[y], x + 1)[1]", "int64"),
        ("x.take(y)", "int64"),
        ("x.gather(0, y[None])", "int64"),
        ("x.take_along_dim(y[:, None], 0)", "int64"),
        ("x.index_select(0, y)", "int32"),
        ("x.index_select(1, y)", "int64"),
        ("F.embedding(y, x)", "int32"),
        ("F.embedding(y, x)", "int64"),
        ("F.one_hot(y, 5)", "int64"),
    ],
)
def test_indices(source, dtype):
    edges.check_indices(TORCH, source, dtype)
