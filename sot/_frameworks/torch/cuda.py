"""The calls on CUDA tensors that become kernels: those whose lowerings hold for PyTorch's there.

Products, convolution, attention, pooling, scans and draws are absent, and so is whatever CUDA's
kernel does its own way, such as `floor_divide`. A lowering that differs a little asks `b.is_cuda`.
"""

from typing import Any

import torch

from sot._frameworks.specs import Cuda
from sot._frameworks.tables import Lower
from sot._frameworks.torch import memory
from sot._frameworks.torch.autocast import Autocast
from sot._frameworks.torch.lowerings import LOWERINGS, METHOD_LOWERINGS

_C: Any = torch._C

#: With all their forms: in place, on lists, and as operators.
_POINTWISE = """
    abs absolute acos acosh add addcdiv addcmul asin asinh atan atan2 atanh bitwise_and bitwise_not
    bitwise_or bitwise_xor ceil clamp clamp_max clamp_min copy cos cosh div elu eq erf erfc exp exp2
    expm1 fill floor ge gelu greater greater_equal gt hardtanh isfinite isinf isnan le leaky_relu
    lerp less less_equal log log10 log1p log2 log_sigmoid logical_and logical_not logical_or
    logical_xor lt masked_fill maximum minimum mish mul multiply nan_to_num ne neg negative
    not_equal pow reciprocal relu relu6 round rsqrt rsub sigmoid sign silu sin sinh softplus sqrt
    square sub tan tanh threshold tril triu true_divide trunc zero clip divide subtract
    truediv and or xor invert
"""
_FORMS = ("{}", "{}_", "_foreach_{}", "_foreach_{}_", "__{}__", "__r{}__", "__i{}__")
_OTHERS = """
    all amax amin any argmax argmin count_nonzero linalg_vector_norm log_softmax logsumexp max mean
    min softmax std sum var _foreach_norm
    batch_norm group_norm layer_norm rms_norm
    binary_cross_entropy_with_logits cross_entropy_loss huber_loss l1_loss mse_loss nll_loss
    smooth_l1_loss
    arange full full_like new_full new_ones new_zeros ones ones_like tensor to zeros zeros_like
    broadcast_tensors cat chunk detach embedding expand expand_as flatten flip gather glu
    idle_dropout index_select movedim narrow one_hot permute positive repeat reshape roll select
    split squeeze stack t transpose unbind unflatten unsqueeze view_as where __getitem__ __setitem__
"""
_TAKEN = {
    *(LOWERINGS.get(form.format(name)) for name in _POINTWISE.split() for form in _FORMS),
    *(LOWERINGS[name] for name in _OTHERS.split()),
    METHOD_LOWERINGS["where"],
}

#: Those of them whose floats CUDA's autocast casts: to float32, or the last three to the widest.
_CASTING = """
    acos asin cosh exp expm1 log log10 log1p log2 pow __pow__ __rpow__ reciprocal rsqrt sinh
    softplus square tan group_norm layer_norm rms_norm linalg_vector_norm log_softmax logsumexp
    softmax sum binary_cross_entropy_with_logits huber_loss l1_loss mse_loss nll_loss
    smooth_l1_loss addcdiv addcmul atan2
"""
_CASTS = {LOWERINGS[name] for name in _CASTING.split()}


def lowering(lower: Lower) -> Lower | None:
    """Do `Cuda.lowering`."""
    if lower not in _TAKEN:
        return None
    if not torch.is_autocast_enabled(memory.CUDA):
        return lower
    return Autocast(lower, torch.get_autocast_dtype(memory.CUDA), lower in _CASTS)


def describe() -> Cuda:
    """`device="cuda"` means the current device. A build without CUDA cannot be asked for that."""
    modes = [(_C._cuda_getDevice,)] if hasattr(_C, "_cuda_getDevice") else []
    return Cuda(lowering, memory.cuda_allocator, modes)
