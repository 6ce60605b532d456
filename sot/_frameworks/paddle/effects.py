"""What Paddle's callables read, write and draw.

Nearly every public function is Python over `paddle._C_ops` and is inlined, so most specs are for
those kernels. In-place kernels that change a shape or a dtype (`reshape_`, `cast_`, `equal_`) are
absent, which makes them graph breaks. So is `rnn`, which returns a tensor that has no rank.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import paddle
from paddle.base import core

from sot._frameworks import tables
from sot._frameworks.lowering.reductions import chosen_axes, count
from sot._frameworks.paddle.functions import FUNCTION_LOWERINGS
from sot._frameworks.paddle.lowerings import LOWERINGS, METHOD_LOWERINGS
from sot._frameworks.specs import Kind, OpSpec
from sot._frameworks.tables import CONSTANT, QUERY, RANDOM, STATE, TENSOR, Entry, decorated, entries

# Kernels. The first three lists also have an in-place form, `name_`.
UNARY = """
    abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh digamma erf erfinv exp expm1
    floor i0 lgamma log log10 log1p log2 reciprocal relu round rsqrt sigmoid silu sin sinh sqrt
    square tan tanh trunc
"""
BINARY = """
    add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide
    floor_divide multiply remainder subtract
"""
UPDATES = """
    addmm clip cumprod cumsum elu fill hardtanh index_add index_put leaky_relu lerp logit
    masked_fill pow put_along_axis scale scatter softmax thresholded_relu tril triu
"""
ELEMENTWISE = """
    add_n allclose angle assign atan2 cast celu conj elementwise_pow equal equal_all fmax fmin gelu
    greater_equal greater_than hardshrink hardsigmoid hardswish heaviside isclose isfinite isinf
    isnan less_equal less_than logical_and logical_not logical_or logical_xor logsigmoid maximum
    minimum mish not_equal prelu relu6 selu sign softplus softshrink softsign stanh swish
    tanh_shrink where as_complex as_real complex imag real
"""
REDUCTIONS = """
    all amax amin any argmax argmin argsort bincount cummax cummin dist frobenius_norm kthvalue
    log_softmax logcumsumexp logsumexp max mean mean_all min p_norm prod searchsorted
    squared_l2_norm sum topk trace unique
"""
SHAPES = """
    broadcast_tensors channel_shuffle concat diag diag_embed diagonal expand expand_as flatten flip
    gather gather_nd index_sample index_select masked_select meshgrid nonzero numel pad pad3d
    pixel_shuffle pixel_unshuffle repeat_interleave reshape roll scatter_nd_add shape64 slice split
    split_with_num squeeze stack strided_slice take_along_axis tile transpose unbind unsqueeze
    unstack
"""
CONSTRUCTORS = "empty empty_like eye full full_like one_hot"
PRODUCTS = """
    baddbmm bilinear bmm cholesky cross det dot eigh fft_c2c fft_c2r fft_r2c inverse kron
    linear linear_v2 matmul matrix_power mv qr solve svd triangular_solve
"""
LAYERS = """
    affine_grid bicubic_interp bilinear_interp conv2d conv2d_transpose conv3d conv3d_transpose
    depthwise_conv2d depthwise_conv2d_transpose embedding fold grid_sample group_norm instance_norm
    layer_norm linear_interp max_pool2d_with_index nearest_interp pool2d pool3d unfold
"""
LOSSES = """
    bce_loss cross_entropy_with_softmax huber_loss kldiv_loss label_smooth log_loss nll_loss
    sigmoid_cross_entropy_with_logits
"""
DRAWS = "bernoulli gaussian gumbel_softmax multinomial poisson randint randperm uniform"
DRAWS_IN_PLACE = "exponential_ gaussian_inplace_ uniform_inplace_"
#: Kernels that write other arguments than their first alone, with those positions.
WRITERS = {
    "assign_out_": (1,),
    "adadelta_": (0, 2, 3, 5),
    "adagrad_": (0, 2, 4),
    "adam_": (0, 3, 4, 5, 6, 7, 8),
    "adamw_": (0, 3, 4, 5, 6, 7, 8),
    "momentum_": (0, 2, 4),
    "rmsprop_": (0, 1, 3, 5, 6),
    "sgd_": (0, 3),
}

# Python functions that are not inlined: they set `stop_gradient`, go through NumPy, read data or
# call `locals`.
FUNCTIONS = """
    arange clip einsum empty empty_like eye full full_like linspace ones ones_like reshape shape
    to_tensor where zeros zeros_like
"""
DRAWING_FUNCTIONS = "normal rand randint randn randperm standard_normal uniform"

METHODS = "clone contiguous detach data _getitem_dygraph _tensor_use_gpudnn"
METADATA = """
    dim dtype element_size is_dense is_dist is_selected_rows is_sparse is_sparse_coo is_sparse_csr
    ndim ndimension place stop_gradient type
"""
TENSOR_QUERIES = "grad grad_ is_leaf _grad_ivar _is_initialized"
BUILD_FACTS = """
    is_compiled_with_cinn is_compiled_with_cuda is_compiled_with_ipu is_compiled_with_rocm
    is_compiled_with_xpu
"""

_FIRST = (0, "x")
_NOTICE: Any = ("When training, we now always track global mean and variance.",), {}


def _hidden_effects(kernels: Any) -> Iterator[Entry]:
    """Calls whose effects depend on a flag. Kernels get their flags by position."""

    def is_test(position: int) -> Any:
        return lambda *args, **kwargs: args[position : position + 1] == (True,)

    def uses_running_statistics(*args: Any, **kwargs: Any) -> bool:
        if len(args) != 11:
            return False
        test, use_global_stats, trainable_statistics = args[5], args[9], args[10]
        return bool(use_global_stats or (test and not trainable_statistics))

    def normalises_only(*args: Any, **kwargs: Any) -> bool:
        fixed = tables.argument(args, kwargs, 9, "use_global_stats")
        return not tables.argument(args, kwargs, 5, "training") if fixed is None else fixed is True

    training = OpSpec(writes=(1, 2, "running_mean", "running_var"))
    yield kernels.batch_norm, tables.only_if(uses_running_statistics, TENSOR, training)
    # The kernel also returns five scratch tensors, so the function is the place to lower it.
    inference = OpSpec(lower=FUNCTION_LOWERINGS["batch_norm"])
    learning = training._replace(lower=FUNCTION_LOWERINGS["training_batch_norm"])
    yield paddle.nn.functional.batch_norm, tables.only_if(normalises_only, inference, learning)
    yield kernels.dropout, tables.only_if(is_test(3), OpSpec(lower=LOWERINGS["dropout"]), RANDOM)
    yield kernels.rrelu, tables.only_if(is_test(3), TENSOR, RANDOM)
    for function, spec in entries(paddle, "std var", TENSOR, FUNCTION_LOWERINGS):
        yield function, tables.only_if(_has_freedom, spec)
    for name, written in WRITERS.items():
        yield from entries(kernels, name, OpSpec(writes=written), LOWERINGS)


def _has_freedom(*args: Any, **kwargs: Any) -> bool:
    """Without degrees of freedom Paddle warns from Python, which a repeated call would do twice."""
    x = kwargs.get("input", tables.argument(args, kwargs, 0, "x"))
    axes = chosen_axes(x, kwargs.get("dim", tables.argument(args, kwargs, 1, "axis")))
    is_biased = tables.argument(args, kwargs, 2, "unbiased") is False
    return is_biased or bool(count(x, axes) > kwargs.get("correction", 1))


def _metadata() -> Iterator[Entry]:
    yield from entries(paddle.Tensor, METADATA, CONSTANT)
    yield from entries(paddle.Tensor, TENSOR_QUERIES, QUERY)
    yield from entries(paddle.Tensor, "is_contiguous", tables.LAYOUT)
    yield from entries(paddle.Tensor, "shape", tables.SHAPE)
    yield from entries(core, BUILD_FACTS + "_has_grad broadcast_shape CPUPlace", CONSTANT)
    yield from entries(core, "_set_has_grad", STATE)
    yield from entries(paddle, "finfo iinfo", CONSTANT)
    yield from entries(core.Place, "is_cpu_place is_custom_place is_gpu_place", CONSTANT)
    yield from entries(core.Place, "is_xpu_place", CONSTANT)
    yield from entries(core.pir.Program, "random_seed", QUERY)
    yield from entries(core.AmpAttrs, "_amp_level", QUERY)
    flags = type(core.globals())
    yield from entries(flags, "is_public", CONSTANT)
    yield from entries(flags, "__getitem__", QUERY)


def _training() -> Iterator[Entry]:
    """Optimisers look up their state by name. Other tensors get a new name at each call."""
    named = tables.only_if(lambda x: isinstance(x, paddle.base.framework.EagerParamBase), QUERY)
    yield from entries(paddle.Tensor, "name", named)
    # Batch norm layers warn on every call in training. As a step that costs no graph break.
    yield warnings.warn, tables.only_if(lambda *args, **kwargs: (args, kwargs) == _NOTICE, STATE)
    # These are bookkeeping around C calls: one break is cheaper than one at each.
    yield from entries(paddle.optimizer.Optimizer, "clear_grad _add_accumulator", tables.BREAK)


def rows() -> list[Entry]:
    """Return each callable with its spec."""
    kernels, tensor = paddle._C_ops, paddle.Tensor
    updatable = UNARY + BINARY + UPDATES
    others = f"{ELEMENTWISE} {REDUCTIONS} {SHAPES} {CONSTRUCTORS} {PRODUCTS} {LAYERS} {LOSSES}"
    return tables.unique(
        [
            *_hidden_effects(kernels),
            *_metadata(),
            *_training(),
            *entries(kernels, updatable + others, TENSOR, LOWERINGS),
            *entries(kernels, decorated(updatable, "", "_"), OpSpec(writes=_FIRST), LOWERINGS),
            *entries(kernels, DRAWS, RANDOM),
            *entries(kernels, DRAWS_IN_PLACE, OpSpec(Kind.RANDOM, _FIRST)),
            *entries(paddle, FUNCTIONS, TENSOR, FUNCTION_LOWERINGS),
            *entries(tensor, "clip_", OpSpec(writes=_FIRST)),
            *entries(paddle, "assign", OpSpec(writes=(1, "output"))),
            *entries(paddle.nn.functional, "interpolate"),
            # Observing a region whose only output is this call's softmax would crash Paddle.
            *entries(paddle.nn.functional.loss, "base_softmax_with_cross_entropy"),
            *entries(paddle, DRAWING_FUNCTIONS, RANDOM),
            *entries(tensor, METHODS, TENSOR, METHOD_LOWERINGS),
            *entries(tensor, "_setitem_dygraph", OpSpec(writes=(0,)), METHOD_LOWERINGS),
            *tables.special_method_entries(tensor, METHOD_LOWERINGS),
            *tables.operator_entries(tensor, (), (int, float, complex), METHOD_LOWERINGS),
        ]
    )
