"""The PyTorch adapter.

The DLPack table raises for meta, sparse, nested and functorch tensors. It accepts tensors with
the negative bit or with names, which `readable_if` turns away; conjugated ones, which are
complex and have no lowerings; and zero tensors, whose data pointer is null.
"""

from typing import Any

import torch

from sot._frameworks.specs import Autograd, Framework, Overrides
from sot._frameworks.torch import autocast, autograd, cuda, derivatives, effects, memory, settings

_C: Any = torch._C

#: Tensors have names up to PyTorch 2.12.
_UNREADABLE = [name for name in ("is_neg", "has_names") if hasattr(_C.TensorBase, name)]


def describe() -> Framework:
    """Describe the installed PyTorch."""
    return Framework(
        name="torch",
        tensor_types=(torch.Tensor, torch.nn.Parameter),
        rows=effects.rows(),
        value_types=(
            torch.dtype,
            torch.device,
            torch.layout,
            torch.memory_format,
            torch.finfo,
            torch.iinfo,
        ),
        handle_types=(torch.Generator, torch.ScriptObject),
        sequence_types=(torch.Size,),
        modes=settings.MODES,
        gradient_modes=settings.GRADIENT_MODES,
        matrix_modes=settings.MATRIX_MODES,
        constructor_modes=settings.CONSTRUCTOR_MODES,
        permission=settings.permission,
        autocast_lowering=autocast.lowering,
        autocast_modes=autocast.MODES,
        gradient_flag=(_C.TensorBase.requires_grad, True),
        readable_if=[(getattr(_C.TensorBase, name), False) for name in _UNREADABLE],
        writable_if=[(_C.TensorBase.is_inference, False)],
        writes_any=torch.is_inference_mode_enabled,
        byte_types=(_C.TensorBase.dtype, torch.uint8, torch.int8),
        allocator=memory.allocator,
        strided_allocator=memory.empty_strided,
        bump_versions=_C._increment_version,
        grad_mode=(torch.is_grad_enabled, _C._set_grad_enabled),
        autograd=Autograd(derivatives.lowering, autograd.observe, derivatives.private_tensors),
        cuda=cuda.describe(),
        overrides=Overrides(
            "__torch_function__", "__tensor_flatten__", _C._is_torch_function_enabled
        ),
    )
