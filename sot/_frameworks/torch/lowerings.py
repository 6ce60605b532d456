"""All of PyTorch's lowerings, by name. A function shares its method's lowering."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import values
from sot._frameworks.lowering.values import Lowerings
from sot._frameworks.tables import Lower
from sot._frameworks.torch import halves
from sot._frameworks.torch.attention import ATTENTION
from sot._frameworks.torch.constructors import CONSTRUCTORS
from sot._frameworks.torch.dropout import DROPOUTS
from sot._frameworks.torch.forms import FORMS
from sot._frameworks.torch.interpolation import INTERPOLATIONS
from sot._frameworks.torch.layers import LAYERS
from sot._frameworks.torch.losses import LOSSES
from sot._frameworks.torch.matmul import MATMULS
from sot._frameworks.torch.recurrent import RECURRENT
from sot._frameworks.torch.reductions import REDUCTIONS
from sot._frameworks.torch.selections import SELECTIONS, where

LOWERINGS = Lowerings(
    ATTENTION
    | CONSTRUCTORS
    | DROPOUTS
    | FORMS
    | INTERPOLATIONS
    | LAYERS
    | LOSSES
    | MATMULS
    | RECURRENT
    | REDUCTIONS
    | SELECTIONS
)


#: Names of operands, in the order in which every function has them.
_OPERANDS = ("input", "tensors", "mat", "mat1", "batch1", "mat2", "batch2", "vec", "other")


def with_keywords(lower: Lower) -> Lower:
    """Let `lower` take its operands by PyTorch's names, and NumPy's names, as PyTorch does."""
    renaming = values.with_keywords(lower, axis="dim", keepdims="keepdim")

    def lower_call(b: Builder, *args: Any, **kwargs: Any) -> Any:
        # Only where they come first and in order, since `Autograd.private_tensors` goes by that.
        named = [name for name in _OPERANDS if name in kwargs]
        if named == list(kwargs)[: len(named)]:
            args += tuple(map(kwargs.pop, named))
        return renaming(b, *args, **kwargs)

    return lower_call


@LOWERINGS.define("idle_dropout")
def _idle_dropout(b: Builder, x: Value, p: Any, train: Any) -> Value:
    values.require_within(b, p, 0, 1)
    return x


halves.extend(LOWERINGS)
# The forms of the elementwise calls take `out` themselves.
LOWERINGS.wrap(" ".join(LOWERINGS.keys() - FORMS), with_keywords)

#: Where a method's arguments come in another order than its function's.
METHOD_LOWERINGS: dict[str, Lower] = {
    **LOWERINGS,
    "where": lambda b, x, condition, other: where(b, condition, x, other),
}
