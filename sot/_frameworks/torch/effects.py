"""What PyTorch's C callables read, write and draw.

A name is looked up among the functions, the `torch.nn` kernels and the tensor methods alike.
Calls that return Python values computed from data, change a tensor's metadata in place or take
a callback are absent, which makes them graph breaks.
"""

import importlib
from collections.abc import Iterator
from typing import Any

import torch

from sot._frameworks import tables
from sot._frameworks.specs import Kind, OpSpec
from sot._frameworks.tables import CONSTANT, QUERY, RANDOM, STATE, TENSOR, Entry, decorated, entries
from sot._frameworks.torch import checkpoint, settings
from sot._frameworks.torch.lowerings import LOWERINGS, METHOD_LOWERINGS

_C: Any = torch._C

# These also have an in-place form, `name_`, and some a list form, `_foreach_name`.
UNARY = """
    abs absolute acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh
    bitwise_not ceil celu conj_physical cos cosh deg2rad digamma elu erf erfc erfinv exp exp2
    expm1 fix floor frac gelu hardsigmoid hardswish hardtanh i0 leaky_relu lgamma log log10 log1p
    log2 logical_not logit mish nan_to_num neg negative rad2deg reciprocal relu relu6 round rsqrt
    selu sgn sigmoid sign silu sin sinc sinh sqrt square tan tanh tril triu trunc zero
"""
BINARY = """
    add arctan2 atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    clamp_max clamp_min copy copysign div divide eq floor_divide fmod gcd ge greater greater_equal
    gt heaviside hypot lcm ldexp le less less_equal logical_and logical_or logical_xor lt maximum
    minimum mul multiply ne nextafter not_equal pow remainder sub subtract true_divide xlogy
"""
UPDATES = """
    addbmm addcdiv addcmul addmm addmv addr baddbmm clamp clip cumprod cumsum fill fill_diagonal
    index_add index_copy index_fill index_put lerp masked_fill masked_scatter put renorm scatter
    scatter_add scatter_reduce threshold
"""
ELEMENTWISE = """
    angle float_power fmax fmin frexp glu hardshrink isclose isfinite isin isinf isnan isneginf
    isposinf isreal log_sigmoid logaddexp logaddexp2 positive prelu rsub signbit softplus
    softshrink where complex polar
"""
CONVERSIONS = """
    bfloat16 bool byte cdouble cfloat char clone conj contiguous cpu cuda detach double float half
    int long resolve_conj resolve_neg short to type_as view_as_complex view_as_real
"""
REDUCTIONS = """
    all amax amin aminmax any argmax argmin argsort bincount bucketize corrcoef count_nonzero cov
    cummax cummin diff dist frobenius_norm histc kthvalue log_softmax logcumsumexp logsumexp max
    mean median min mode msort nanmean nanmedian nansum norm norm_except_dim prod quantile
    searchsorted softmax sort std std_mean sum topk trace trapezoid unique_consecutive unique_dim
    var var_mean _unique2
"""
SHAPES = """
    adjoint argwhere atleast_1d atleast_2d atleast_3d block_diag broadcast_tensors
    broadcast_to cartesian_prod cat channel_shuffle chunk column_stack concat concatenate diag
    diag_embed diagflat diagonal diagonal_scatter dstack expand expand_as flatten flip fliplr
    flipud gather hsplit hstack index_select masked_select meshgrid moveaxis movedim narrow
    nonzero permute pixel_shuffle pixel_unshuffle ravel repeat repeat_interleave reshape
    reshape_as roll rot90 select select_scatter slice_scatter split split_with_sizes squeeze stack
    swapaxes swapdims t take take_along_dim tensor_split tile transpose unbind unflatten unfold
    unsafe_chunk unsafe_split unsqueeze view view_as vsplit vstack
"""
CONSTRUCTORS = """
    arange bartlett_window blackman_window empty empty_like empty_strided eye full full_like
    hamming_window hann_window linspace logspace new new_empty new_full new_ones new_tensor
    new_zeros ones ones_like scalar_tensor tensor tril_indices triu_indices zeros zeros_like
"""
PRODUCTS = """
    bilinear bmm cdist cholesky_solve cosine_similarity cross det dot einsum inner inverse kron
    linear logdet matmul matrix_exp matrix_power mm mv outer pairwise_distance pdist slogdet svd
    tensordot vdot _grouped_mm
"""
LAYERS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d affine_grid_generator avg_pool1d avg_pool2d avg_pool3d
    col2im constant_pad_nd conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    convolution embedding embedding_bag grid_sampler group_norm gru_cell im2col istft layer_norm
    lstm_cell max_pool1d max_pool1d_with_indices max_pool2d max_pool2d_with_indices max_pool3d
    max_pool3d_with_indices max_unpool2d native_layer_norm one_hot pad pad_sequence rms_norm
    rnn_relu_cell rnn_tanh_cell stft upsample_bicubic2d upsample_bilinear2d upsample_linear1d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    _native_multi_head_attention _pack_padded_sequence _pad_packed_sequence
    _transformer_encoder_layer_fwd _upsample_bicubic2d_aa _upsample_bilinear2d_aa
    _upsample_nearest_exact2d _weight_norm
"""
LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy_loss
    ctc_loss hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss
    multi_margin_loss nll_loss nll_loss_nd poisson_nll_loss smooth_l1_loss soft_margin_loss
    triplet_margin_loss
"""
LINALG = """
    cholesky cholesky_ex cross det diagonal eig eigh eigvals eigvalsh inv inv_ex lstsq lu_factor
    matmul matrix_exp matrix_norm matrix_power matrix_rank multi_dot norm pinv qr slogdet solve
    solve_ex solve_triangular svd svdvals vecdot vector_norm
"""
FFT = "fft fft2 fftfreq fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 irfftn rfft rfft2"
FFT += " rfftfreq rfftn"
SPECIAL = """
    digamma entr erf erfc erfcx erfinv exp2 expit expm1 gammaln i0 i0e i1 i1e log1p log_ndtr
    log_softmax logit logsumexp ndtr ndtri sinc softmax xlog1py xlogy
"""
DRAWS = """
    bernoulli binomial multinomial normal poisson rand rand_like randint randint_like randn
    randn_like randperm _sample_dirichlet _standard_gamma
"""
DRAWS_IN_PLACE = "bernoulli_ cauchy_ exponential_ geometric_ log_normal_ normal_ random_ uniform_"
DROPOUTS = "dropout alpha_dropout feature_dropout feature_alpha_dropout"
RECURRENT = "gru lstm rnn_relu rnn_tanh"
# What the modules of `quantize_dynamic` call, in `torch.ops.quantized`.
QUANTIZED = "linear_dynamic linear_dynamic_fp16 linear_relu_dynamic linear_relu_dynamic_fp16"

VIEW_ATTRIBUTES = "T mT H mH data real imag"
TENSOR_HOOKS = "register_hook register_post_accumulate_grad_hook"
MODULE_HOOKS = """
    register_backward_hook register_forward_hook register_forward_pre_hook
    register_full_backward_hook register_full_backward_pre_hook
"""
METADATA = """
    device dim dtype element_size get_device is_complex is_cpu is_cuda is_floating_point is_meta
    is_mkldnn is_mps is_nested is_quantized is_signed is_sparse is_xla is_xpu itemsize layout ndim
    ndimension requires_grad can_cast promote_types result_type
"""
TENSOR_QUERIES = "grad is_leaf storage_offset"

# Names in `torch._C`. The first list follows from the modes, the build and the arguments' types.
MODE_CONSTANTS = """
    get_default_dtype is_grad_enabled is_inference_mode_enabled _are_functorch_transforms_active
    _get_tracing_state _has_torch_function _has_torch_function_unary _has_torch_function_variadic
    _is_any_autocast_enabled _is_autocast_available _is_torch_function_mode_enabled _is_tracing
    _len_torch_dispatch_stack _log_api_usage_once device finfo iinfo Size
"""
SETTINGS = """
    get_autocast_dtype get_num_threads is_anomaly_enabled is_autocast_cache_enabled
    _get_cudnn_enabled _get_default_device _get_deterministic_algorithms _get_flash_sdp_enabled
    _get_float32_matmul_precision _get_math_sdp_enabled _get_mem_efficient_sdp_enabled
    _get_mkldnn_enabled _get_privateuse1_backend_name _len_torch_function_stack
"""
SWITCHES = """
    autocast_decrement_nesting autocast_increment_nesting clear_autocast_cache
    set_autocast_cache_enabled set_autocast_dtype set_autocast_enabled _set_grad_enabled
"""

#: With NumPy's names for it, which the argument parser accepts too.
_FIRST = (0, "input", "self", "a", "x", "x1")
_WRITES_FIRST = OpSpec(writes=_FIRST)
_DRAWS_INTO_FIRST = OpSpec(Kind.RANDOM, _FIRST)
_WRITES_STATISTICS = OpSpec(writes=(3, 4, "running_mean", "running_var"))


def _everywhere(names: str, spec: OpSpec = TENSOR) -> Iterator[Entry]:
    yield from entries(_C._VariableFunctions, names, spec, LOWERINGS)
    yield from entries(_C._nn, names, spec, LOWERINGS)
    yield from entries(_C.TensorBase, names, spec, METHOD_LOWERINGS)


def _dropout(drawing: OpSpec, idle: OpSpec) -> OpSpec:
    def draws(*args: Any, **kwargs: Any) -> bool:
        rate = tables.argument(args, kwargs, 1, "p")
        train = tables.argument(args, kwargs, 2, "train")
        return train is not False and not tables.is_zero(rate)

    return tables.only_if(draws, drawing, idle)


def _drops_between_layers(*args: Any, **kwargs: Any) -> bool:
    if kwargs:
        return True
    # The packed overload has one more tensor in front of (..., num_layers, dropout, train).
    rate, train = args[5:7] if isinstance(args[3], bool) else args[6:8]
    return bool(train) and not tables.is_zero(rate)


def _attention(*args: Any, **kwargs: Any) -> OpSpec:
    """The kernel that `sdpa_kernel` asks for decides the strides and the higher derivatives."""
    rate = tables.argument(args, kwargs, 4, "dropout_p")
    if rate is not None and not tables.is_zero(rate):
        return RANDOM._replace(lower=LOWERINGS["drawing_attention"])
    lower = LOWERINGS["scaled_dot_product_attention"]
    return OpSpec(lower=lower) if settings.chooses_attention_freely() else TENSOR


def _keeps_offset(*args: Any, **kwargs: Any) -> bool:
    """A view is known by its overlap with the argument, which another offset may avoid."""
    return tables.argument(args, kwargs, 3, "storage_offset") is None


def _hidden_effects() -> Iterator[Entry]:
    """Calls whose effects depend on a flag, or do not show in their name."""
    functions = _C._VariableFunctions
    idle = OpSpec(lower=LOWERINGS["idle_dropout"])
    for name in DROPOUTS.split():
        drawing = RANDOM._replace(lower=LOWERINGS.get(f"drawing_{name}"))
        yield from entries(functions, name, _dropout(drawing, idle))
    yield from entries(functions, decorated(DROPOUTS, "", "_"), _dropout(_DRAWS_INTO_FIRST, idle))
    for name in RECURRENT.split():
        layers = OpSpec(lower=LOWERINGS[name])
        yield from entries(functions, name, tables.only_if(_drops_between_layers, RANDOM, layers))
    inference = OpSpec(lower=LOWERINGS["batch_norm"])
    training = _WRITES_STATISTICS._replace(lower=LOWERINGS["training_batch_norm"])
    yield functions.batch_norm, tables.switched(5, "training", training, inference)
    instances = OpSpec(lower=LOWERINGS["instance_norm"])
    updating = _WRITES_STATISTICS._replace(lower=instances.lower)
    yield functions.instance_norm, tables.switched(5, "use_input_stats", updating, instances)
    yield from _everywhere("as_strided", tables.only_if(_keeps_offset, TENSOR))
    yield functions.embedding_renorm_, _WRITES_FIRST
    yield functions.rrelu, tables.switched(3, "training", RANDOM)
    yield functions.rrelu_, tables.switched(3, "training", _DRAWS_INTO_FIRST, _WRITES_FIRST)
    yield _C._nn.scaled_dot_product_attention, RANDOM._replace(specialize=_attention)


def _is_not_foreign(data: Any = None, *args: Any, **kwargs: Any) -> bool:
    """`as_tensor` of an array would make two frameworks' tensors share memory."""
    return isinstance(data, torch.Tensor | int | float | list | tuple)


def _autocast_is_off(*args: Any, **kwargs: Any) -> bool:
    return not _C._is_any_autocast_enabled()


def _metadata() -> Iterator[Entry]:
    yield from _everywhere(METADATA, CONSTANT)
    yield from _everywhere(TENSOR_QUERIES, QUERY)
    yield from _everywhere("is_contiguous stride", tables.LAYOUT)
    yield from _everywhere("shape size", tables.SHAPE)
    yield from _everywhere("numel nelement", tables.NUMEL)
    yield from entries(_C, MODE_CONSTANTS, CONSTANT)
    yield from entries(_C, SETTINGS, QUERY)
    yield from entries(_C, SWITCHES, STATE)
    yield _C._InferenceMode, STATE
    yield from entries(_C._InferenceMode, "__enter__ __exit__", STATE)
    yield torch.Size.numel, CONSTANT
    yield torch.cuda.is_available, QUERY
    # Without a GPU this always raises, which libraries catch and take for "no".
    capturing = tables.only_if(torch.cuda.is_available, QUERY, CONSTANT)
    yield from entries(_C, "_cuda_isCurrentStreamCapturing", capturing)
    yield torch.is_autocast_enabled, tables.only_if(_autocast_is_off, CONSTANT, QUERY)
    conversion = OpSpec(lower=LOWERINGS["type"])
    yield _C.TensorBase.type, tables.switched(1, "dtype", conversion, CONSTANT)


def _takes_plain_values(_function: Any, *args: Any, **kwargs: Any) -> bool:
    """A replay passes copies of lists, which would hide what `forward` does to them."""
    return not kwargs and all(
        _takes_plain_values(None, *x) if isinstance(x, tuple) else not isinstance(x, list | slice)
        for x in args
    )


def _training() -> Iterator[Entry]:
    """Python that is all bookkeeping around C calls: one break is cheaper than one at each."""
    yield from entries(torch.Tensor, "backward", tables.BREAK)
    yield checkpoint.ORIGINAL, OpSpec(Kind.BREAK, stand_in=checkpoint.checkpoint)
    # Like a draw, it is never repeated. What its `forward` changes is seen as a handler's work is.
    apply = vars(torch.autograd.Function)["apply"]
    yield getattr(apply, "__func__", apply), tables.only_if(_takes_plain_values, RANDOM)
    # Each hook gets a new number, for which its registration would be recorded anew.
    yield from entries(torch.Tensor, TENSOR_HOOKS, tables.BREAK)
    yield from entries(torch.nn.Module, MODULE_HOOKS, tables.BREAK)
    yield from entries(torch.utils.hooks.RemovableHandle, "remove", tables.BREAK)
    yield from entries(torch.autograd, "backward grad", tables.BREAK)
    yield from entries(torch.optim.Optimizer, "zero_grad", tables.BREAK)
    yield from entries(torch.profiler.record_function, "__enter__ __exit__", tables.BREAK)
    yield from entries(torch.accelerator, "current_accelerator", QUERY)
    # Optimisers read each parameter's step count with this, and never branch on it.
    yield from entries(importlib.import_module("torch.optim.optimizer"), "_get_value", QUERY)


def rows() -> list[Entry]:
    """Return each callable with its spec."""
    updatable = UNARY + BINARY + UPDATES
    others = ELEMENTWISE + CONVERSIONS + REDUCTIONS + SHAPES + CONSTRUCTORS + PRODUCTS
    functions = _C._VariableFunctions
    return tables.unique(
        [
            *_hidden_effects(),
            *_metadata(),
            *_training(),
            *_everywhere(updatable + others + LAYERS + LOSSES + VIEW_ATTRIBUTES),
            *_everywhere(decorated(updatable, "", "_"), _WRITES_FIRST),
            *_everywhere(DRAWS, RANDOM),
            *_everywhere(DRAWS_IN_PLACE, _DRAWS_INTO_FIRST),
            *entries(functions, decorated(updatable + "norm max", "_foreach_"), TENSOR, LOWERINGS),
            *entries(functions, decorated(updatable, "_foreach_", "_"), _WRITES_FIRST, LOWERINGS),
            *entries(functions, "from_numpy", TENSOR, LOWERINGS),
            *entries(functions, "as_tensor", tables.only_if(_is_not_foreign, TENSOR)),
            *entries(_C._linalg, decorated(LINALG, "linalg_"), TENSOR, LOWERINGS),
            *entries(torch.ops.quantized, QUANTIZED),
            *entries(_C._fft, decorated(FFT, "fft_")),
            *entries(_C._special, decorated(SPECIAL, "special_"), TENSOR, LOWERINGS),
            *tables.special_method_entries(_C.TensorBase, LOWERINGS),
            *tables.operator_entries(torch.Tensor, torch.Tensor, (int, float, complex), LOWERINGS),
        ]
    )
