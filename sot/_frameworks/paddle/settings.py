"""The settings of Paddle that matter. `docs/settings.md` lists them all."""

import ctypes
import operator
from typing import Any

import paddle
from paddle.base import core, framework
from paddle.base.layer_helper_base import LayerHelperBase

from sot import _core

#: With any of these set otherwise, only Paddle's own kernels will do. The first decides which
#: results are views, which even a replay of those kernels must know.
_USUAL_FLAGS = {
    "use_stride_kernel": True,
    "use_stride_compute_kernel": True,
    "force_stride_compute_contig_out": False,
    "check_nan_inf": False,
    "use_accuracy_compatible_kernel": False,
    "use_legacy_gemm": False,
    "use_legacy_linear": False,
    "use_mkldnn": False,
    "use_onednn": False,
    "low_precision_op_list": 0,
    "benchmark": False,
    "log_memory_stats": False,
    "print_kernel_run_info": False,
}
#: Paddle writes a file about each call if one of these is set. They are too slow to guard.
_LOG_PATHS = (
    "dump_api_python_stack_path",
    "dump_grad_node_forward_stack_path",
    "tensor_md5_checksum_output_path",
)


def _is_unusual(name: str, usual: int) -> tuple[Any, ...]:
    """Return a call that is true unless a flag has its usual value.

    Paddle's getter takes half a microsecond, so the exported variable is read instead.
    """
    flag = f"FLAGS_{name}"
    symbol = f"_ZN12paddle_flags{len(flag)}{flag}E"
    kind = ctypes.c_bool if isinstance(usual, bool) else ctypes.c_int32
    variable = kind.in_dll(ctypes.CDLL(core.libpaddle.__file__), symbol)
    return operator.not_ if usual else operator.truth, variable


_special_mode = _core.first_reason(
    [
        *((f"FLAGS_{name}", *_is_unusual(name, usual)) for name, usual in _USUAL_FLAGS.items()),
        ("a profiler is recording", vars(paddle.profiler.utils).get, "_is_profiler_used"),
    ]
)

MODES = [
    (core._has_grad,),
    (operator.attrgetter("_dygraph_tracer_"), framework.global_var),
    (operator.attrgetter("_global_expected_place_"), framework),
    (operator.attrgetter("_LayerHelperBase__dtype"), LayerHelperBase),
    (_special_mode,),
]


def permission() -> str:
    """See `Framework.permission`."""
    if not paddle.in_dynamic_mode():
        return "Paddle is building a static graph"
    if _special_mode() or any(core.globals().get(f"FLAGS_{name}", "") for name in _LOG_PATHS):
        return "framework"
    place = framework._current_expected_place_()
    return "native" if place.is_cpu_place() else "cuda" if place.is_gpu_place() else "framework"
