"""PyTorch's matmuls and other contractions as graph operations, by name."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import matrices, shapes, values
from sot._frameworks.lowering.halves import widened
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.torch.halves import need_kernel_pays
from sot._frameworks.torch.pointwise import POINTWISE

MATMULS = Lowerings()
_define = MATMULS.define


def product(b: Builder, x: Value, y: Value) -> Value:
    """That of halves is float32, so that a sum with it is rounded only once."""
    runs_halves = values.is_half(x.dtype) and not values.is_exported(b)
    if runs_halves and not matrices.is_fused_matmul(b, x, y):
        need_kernel_pays(b, x.dtype, x.shape[-1])
    return matrices.matmul(b, x, y)


@_define("matmul mm mv dot __matmul__ linalg_matmul")
def matmul(b: Builder, x: Value, y: Value) -> Value:
    return b.to(product(b, x, y), x.dtype)


@_define("addmm addmv baddbmm")
def _addmm(
    b: Builder, x: Value, left: Value, right: Value, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    need(left.shape[:-2] == right.shape[:-2], "broadcast batches")
    # A zero factor skips its term, with any NaN in it.
    are_nonzero = all(type(factor) in (int, float) and factor != 0 for factor in (alpha, beta))
    need(are_nonzero, "an `alpha` or a `beta` that is zero or changes")
    total = product(b, left, right)
    total = total if alpha == 1 else total * alpha
    term = b.broadcast(widened(b, x), total.shape)
    return b.to(POINTWISE["add"](b, total, term, alpha=beta), left.dtype)


@_define("linear")
def linear(b: Builder, x: Value, weight: Value, bias: Any = None) -> Value:
    total = product(b, x, shapes.permute(b, weight))
    total = total if bias is None else total + b.broadcast(widened(b, bias), total.shape)
    return b.to(total, x.dtype)


@_define("bmm")
def _bmm(b: Builder, x: Value, y: Value) -> Value:
    need(x.shape[0] == y.shape[0], "broadcast batches")
    return matmul(b, x, y)


MATMULS.update(
    einsum=lambda b, equation, operands: matrices.einsum(b, equation, operands, multiply=matmul),
    __rmatmul__=values.reflected(matmul),
    outer=lambda b, x, y: POINTWISE["mul"](b, shapes.unsqueeze(b, x, 1), y),
    linalg_cross=lambda b, x, y, *, dim=-1: matrices.cross(b, x, y, dim),
)
