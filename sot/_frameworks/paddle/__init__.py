"""The Paddle adapter.

In Paddle 3.3, `Tensor.__dlpack_c_exchange_api__` is a capsule named "dlpack_exchange_api" that
holds DLPack 1.3's table, laid out as PyTorch's. Its borrowed `DLTensor`:

- has the offset folded into `data`, and strides in elements, which may be negative;
- has rank 0 for a scalar, whose `shape` and `strides` must not be read;
- has rank -1 for some unused results of kernels;
- has null `data` for an empty tensor, and also for one whose memory was released;
- is made by an unchecked cast, so `is_dense()` must hold first: sparse, distributed and
  selected-rows tensors have the same Python type.

Kernels return contiguous tensors, and `x += y` rebinds `x`. Automatic mixed precision acts only
on accelerators, so only segments with CUDA tensors guard it.
"""

from typing import Any

import paddle
from paddle.base import core, framework

from sot._frameworks.paddle import autograd, cuda, derivatives, effects, memory, settings
from sot._frameworks.specs import Autograd, Framework


def _bump_versions(tensors: tuple[Any, ...]) -> None:
    for tensor in tensors:
        tensor._bump_inplace_version()


def describe() -> Framework:
    """Describe the installed Paddle."""
    return Framework(
        name="paddle",
        tensor_types=(paddle.Tensor, framework.EagerParamBase),
        rows=effects.rows(),
        value_types=(
            core.DataType,
            core.VarDesc.VarType,
            core.AmpLevel,
            core.finfo,
            core.iinfo,
            core.Place,
            core.CPUPlace,
            core.CUDAPlace,
        ),
        handle_types=(core.pir.Program, core.AmpAttrs, type(core.globals())),
        sequence_types=(paddle.Size,),
        modes=settings.MODES,
        permission=settings.permission,
        gradient_flag=(paddle.Tensor.stop_gradient, False),
        readable_if=[(paddle.Tensor.is_dense, True)],
        allocator=memory.allocator,
        bump_versions=_bump_versions,
        grad_mode=(core._has_grad, core._set_has_grad),
        autograd=Autograd(derivatives.lowering, autograd.observe, derivatives.private_tensors),
        cuda=cuda.describe(),
    )
