"""PyTorch's matmuls and other contractions as graph operations, by name."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import matrices, shapes, values
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.torch.pointwise import POINTWISE

MATMULS = Lowerings()
_define = MATMULS.define


@_define("addmm addmv baddbmm")
def _addmm(
    b: Builder, x: Value, left: Value, right: Value, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    need(left.shape[:-2] == right.shape[:-2], "broadcast batches")
    # A zero factor skips its term, with any NaN in it.
    are_nonzero = all(type(factor) in (int, float) and factor != 0 for factor in (alpha, beta))
    need(are_nonzero, "an `alpha` or a `beta` that is zero or changes")
    product = matrices.matmul(b, left, right)
    product = product if alpha == 1 else product * alpha
    return POINTWISE["add"](b, product, b.broadcast(x, product.shape), alpha=beta)


@_define("linear")
def linear(b: Builder, x: Value, weight: Value, bias: Any = None) -> Value:
    product = matrices.matmul(b, x, shapes.permute(b, weight))
    return product if bias is None else product + b.broadcast(bias, product.shape)


@_define("bmm")
def _bmm(b: Builder, x: Value, y: Value) -> Value:
    need(x.shape[0] == y.shape[0], "broadcast batches")
    return matrices.matmul(b, x, y)


MATMULS.add("matmul mm mv dot __matmul__ linalg_matmul", matrices.matmul)
MATMULS.update(
    einsum=matrices.einsum,
    __rmatmul__=values.reflected(matrices.matmul),
    outer=lambda b, x, y: POINTWISE["mul"](b, shapes.unsqueeze(b, x, 1), y),
    linalg_cross=lambda b, x, y, *, dim=-1: matrices.cross(b, x, y, dim),
)
