"""The calls on CUDA tensors that become kernels: those whose lowerings hold for Paddle's there.

Products, convolution, pooling, scans and losses are absent. So are the gathers that take negative
indices, and the calls whose CUDA kernels treat NaN or infinity their own way, such as `max` and
`relu6`. A lowering that differs a little asks `b.is_cuda`.
"""

import operator

from paddle.base import core, framework

from sot._frameworks.paddle import memory
from sot._frameworks.paddle.functions import FUNCTION_LOWERINGS
from sot._frameworks.paddle.lowerings import LOWERINGS, METHOD_LOWERINGS
from sot._frameworks.specs import Cuda
from sot._frameworks.tables import Lower

#: With their forms in place.
_KERNELS = """
    abs add atan bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos cosh divide equal erf exp
    expm1 fill floor gelu greater_equal greater_than isfinite isinf isnan less_equal less_than log
    log10 log1p log2 logical_and logical_not logical_or logical_xor masked_fill maximum minimum
    multiply not_equal pow reciprocal relu rsqrt scale sigmoid silu sin sinh sqrt square subtract
    swish tan tanh tril triu where
    all any layer_norm log_softmax mean mean_all softmax sum
    assign cast concat dropout embedding expand flatten flip full full_like reshape slice split
    split_with_num squeeze stack tile transpose unbind unsqueeze
"""
#: With their reflected and augmented forms.
_OPERATORS = "abs add and eq ge gt invert le lt mul ne neg or pos sub truediv xor"
_METHODS = "__getitem__ __setitem__ __pow__ clone detach _tensor_use_gpudnn"
_FUNCTIONS = "arange full full_like ones ones_like reshape std var where zeros zeros_like"

_TAKEN = {
    *(LOWERINGS.get(name + end) for name in _KERNELS.split() for end in ("", "_")),
    *(
        METHOD_LOWERINGS.get(f"__{x}{name}__")
        for name in _OPERATORS.split()
        for x in ("", "r", "i")
    ),
    *(METHOD_LOWERINGS[name] for name in _METHODS.split()),
    *(FUNCTION_LOWERINGS[name] for name in _FUNCTIONS.split()),
}

#: The tracer answers for the thread that asks.
_amp_level = operator.attrgetter("_dygraph_tracer_._amp_level")


def lowering(lower: Lower) -> Lower | None:
    """Do `Cuda.lowering`. Mixed precision casts by lists that can change, so it is left out."""
    is_plain = _amp_level(framework.global_var) == core.AmpLevel.O0
    return lower if is_plain and lower in _TAKEN else None


def describe() -> Cuda:
    """The current device is among the framework's own modes."""
    return Cuda(lowering, memory.cuda_allocator, [(_amp_level, framework.global_var)])
