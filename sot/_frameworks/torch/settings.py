"""The settings of PyTorch that matter. `docs/settings.md` lists them all."""

import ctypes
import re
from collections.abc import Callable
from typing import Any, cast

import torch

from sot import _core

_C: Any = torch._C

#: The entries of `torch.library._impls` whose kernel a call on plain CPU tensors can reach.
_REPLACED_KERNEL = re.compile(
    r"aten/[^/]*/(|CPU|Autograd|AutogradCPU|ADInplaceOrView|BackendSelect"
    r"|CompositeImplicitAutograd|CompositeExplicitAutograd(NonFunctional)?)"
)

SAVING_HOOKS = "saved-tensor hooks are active"
#: Why every tensor call must run in Python, and a call whose result is then true.
_INTERCEPTORS: list[tuple[Any, ...]] = [
    ("a torch function mode or default device is active", _C._is_torch_function_mode_enabled),
    ("a torch dispatch mode is active", _C._len_torch_dispatch_stack),
    ("a torch.func transform is active", _C._are_functorch_transforms_active),
    ("torch.jit.trace is recording", _C._is_tracing),
    # They run inside tensor calls, and checkpointing ends its second pass by raising from one.
    (SAVING_HOOKS, _C._autograd._top_saved_tensors_default_hooks, True),
    # Any call may lead to the kernel, which is Python and may have effects.
    (
        "torch.library has replaced a kernel",
        _core.any_member(torch.library._impls, _REPLACED_KERNEL.fullmatch),
    ),
]
#: The same, for when only PyTorch's own kernels will do.
_OWN_KERNELS: list[tuple[Any, ...]] = [
    ("deterministic algorithms are required", _C._get_deterministic_algorithms),
    ("a profiler is recording", _C._autograd._profiler_enabled),
    # A profiler can record threads other than its own.
    ("a profiler is recording", vars(torch.autograd.profiler).get, "_is_profiler_enabled"),
]
SPECIAL_MODES = _INTERCEPTORS + _OWN_KERNELS
_special_mode = _core.first_reason(SPECIAL_MODES)
_DUAL_LEVEL = (vars(torch.autograd.forward_ad).get, "_current_level")

MODES = [
    (torch.is_grad_enabled,),
    (torch.is_inference_mode_enabled,),
    (_C._is_any_autocast_enabled,),
    (torch.get_default_dtype,),
    _DUAL_LEVEL,
    (_special_mode,),
]
#: A kernel that is written in Python switches autograd off in this way.
GRADIENT_MODES = [(_C._dispatch_tls_is_dispatch_key_excluded, _C.DispatchKey.AutogradFunctionality)]
#: These choose among the kernels of attention and convolution, whose results lie differently.
MATRIX_MODES = [
    (_C._get_flash_sdp_enabled,),
    (_C._get_math_sdp_enabled,),
    (_C._get_mkldnn_enabled,),
]
#: `set_default_tensor_type` changes it without a function mode.
CONSTRUCTOR_MODES = [(_C._get_default_device,)]

_NOT_INTERCEPTING = {None, *(reason for reason, *_ in _OWN_KERNELS)}


def permission() -> str:
    """See `Framework.permission`."""
    reason = _special_mode()
    if reason is not None and reason not in _NOT_INTERCEPTING:
        return reason
    # Framework nodes carry tangents, but calls such as `unpack_dual` read them from any tensor.
    if _DUAL_LEVEL[0](_DUAL_LEVEL[1]) >= 0:
        return "forward-mode differentiation is active"
    if reason:
        return "framework"
    return "autocast" if _C._is_any_autocast_enabled() else "native"


def chooses_attention_freely() -> bool:
    """Tell whether both of the CPU's kernels are allowed. Otherwise the user has asked for one."""
    return bool(_C._get_flash_sdp_enabled() and _C._get_math_sdp_enabled())


def _node_hook_query() -> Callable[[], bool]:
    """Python is offered no query for `node_creation_hook`, which is new in PyTorch 2.14."""
    if not hasattr(torch.autograd.graph, "node_creation_hook"):
        return lambda: True
    is_empty = getattr(ctypes.PyDLL(_C.__file__), "_ZN2at4impl17NodeCreationHooks5emptyEv", None)
    if is_empty is None:
        return lambda: False
    is_empty.restype = ctypes.c_bool
    return cast(Callable[[], bool], is_empty)


_has_no_node_hook = _node_hook_query()


def watches_nodes() -> bool:
    """Tell whether anomaly detection or a hook must see each of eager's autograd nodes."""
    return torch.is_anomaly_enabled() or not _has_no_node_hook()
