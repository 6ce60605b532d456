"""The PyTorch adapter.

The DLPack table raises for meta, sparse, nested and functorch tensors. It accepts tensors with
the negative bit, which `readable_if` turns away; conjugated ones, which are complex and never
reach native code; and zero tensors, whose data pointer is null.
"""

from __future__ import annotations

import operator
from typing import Any

import torch

from sot._frameworks.rows import Autograd, Framework
from sot._frameworks.torch import autograd, derivatives, effects, memory

_C: Any = torch._C

#: Calls whose result is true while every tensor call must run in Python, and why.
_INTERCEPTORS: list[tuple[tuple[Any, ...], str]] = [
    ((_C._is_torch_function_mode_enabled,), "a torch function mode or default device is active"),
    ((_C._len_torch_dispatch_stack,), "a torch dispatch mode is active"),
    ((_C._are_functorch_transforms_active,), "a torch.func transform is active"),
    ((_C._is_tracing,), "torch.jit.trace is recording"),
    # They run inside tensor calls, and checkpointing ends its second pass by raising from one.
    (autograd.HAS_SAVED_TENSOR_HOOKS, "saved-tensor hooks are active"),
]
_DUAL_LEVEL = (operator.attrgetter("_current_level"), torch.autograd.forward_ad)


def _permission() -> str:
    for (function, *args), reason in _INTERCEPTORS:
        if function(*args):
            return reason
    # Framework nodes carry tangents, but calls such as `unpack_dual` read them from any tensor.
    if _DUAL_LEVEL[0](_DUAL_LEVEL[1]) >= 0:
        return "forward-mode differentiation is active"
    return "framework" if _C._is_any_autocast_enabled() else "native"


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
        handle_types=(torch.Generator,),
        sequence_types=(torch.Size,),
        modes=[
            (torch.is_grad_enabled,),
            (torch.is_inference_mode_enabled,),
            (_C._is_any_autocast_enabled,),
            (torch.get_default_dtype,),
            _DUAL_LEVEL,
            *(call for call, _ in _INTERCEPTORS),
        ],
        permission=_permission,
        gradient_flag=(_C.TensorBase.requires_grad, True),
        readable_if=[(_C.TensorBase.is_neg, False)],
        writable_if=[(_C.TensorBase.is_inference, False)],
        allocator=memory.allocator,
        bump_versions=_C._increment_version,
        grad_mode=(torch.is_grad_enabled, _C._set_grad_enabled),
        thread_count=torch.get_num_threads,
        autograd=Autograd(
            derivatives.lowering, autograd.observer(_permission), node_cost=20, edge_cost=1
        ),
    )
