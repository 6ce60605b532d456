"""Every spec of the PyTorch table against eager."""

import re

import pytest
import torch

from sot._frameworks.tables import BREAK
from sot._frameworks.torch import effects
from tests.frameworks.spec_checks import (
    by_name,
    check_effects,
    check_spec,
    check_translation,
    label,
)
from tests.frameworks.torch_library import TORCH

ATTENTION = "4, 2, w12, b12, w, v"
SAMPLES = by_name(
    {
        "p": f"""{effects.UNARY} {effects.CONVERSIONS} {effects.REDUCTIONS} {effects.SPECIAL}
        {effects.METADATA} {effects.TENSOR_QUERIES} {effects.VIEW_ATTRIBUTES} {effects.ELEMENTWISE}
        {effects.DRAWS} {effects.DRAWS_IN_PLACE} {effects.FFT}
        is_contiguous stride
        pos shape size numel nelement adjoint argwhere atleast_1d atleast_2d atleast_3d diag
        diag_embed diagflat diagonal flatten fliplr flipud nonzero ravel rot90 squeeze t unbind
        pdist empty_like ones_like zeros_like as_tensor _has_torch_function_unary""",
        "p, q": effects.BINARY + """ truediv floordiv mod float_power fmax fmin isclose
        logaddexp logaddexp2 rsub complex polar dist xlog1py expand_as reshape_as view_as inner kron
        cdist cosine_similarity pairwise_distance binary_cross_entropy
        binary_cross_entropy_with_logits huber_loss kl_div l1_loss smooth_l1_loss normal
        soft_margin_loss hinge_embedding_loss binomial result_type _has_torch_function_variadic""",
        "p, q, 1": "mse_loss",
        "above": "acosh arccosh",
        "i": "bitwise_not invert",
        "i, 9": "one_hot",
        "i, index": "isin",
        "i, j": """bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm
        and __rand__ or xor lshift rshift""",
        "p, i": "ldexp",
        "c": "imag view_as_real irfft irfft2 irfftn",
        "grid": "view_as_complex",
        "index": "bincount",
        "spd": effects.LINALG + " inverse logdet",
        "spd, w": "cholesky_solve lstsq solve solve_ex vecdot",
        "spd, w, upper=True": "solve_triangular",
        "spd, 2": "matrix_power",
        "x, 1": """cumprod cumsum cummax cummin log_softmax softmax logcumsumexp logsumexp amax amin
        unsqueeze kthvalue topk unique_dim getitem""",
        "x, 2": """chunk unsafe_chunk hsplit split unsafe_split tensor_split roll repeat_interleave
        fill fill_diagonal""",
        "x, 3": "vsplit",
        "x, 0.5": "quantile geometric_",
        "x, 0, 1": "swapaxes swapdims transpose moveaxis movedim select threshold",
        "x, 1, 1, 2": "narrow",
        "x, 1, 2, 1": "unfold",
        "x, 2, 0, 1.0": "renorm",
        "x, -0.5, 0.5": "clamp clip",
        "x, 1, v": "setitem",
        "x, y, p": "addcdiv addcmul lerp triplet_margin_loss",
        "x, y, [1], [1]": "tensordot",
        "x, y, w": "addmm",
        "x, w": "linear matmul mm",
        "w, x": "rmatmul",
        "u, v": "dot vdot outer",
        "v3, v3": "cross",
        "u, w, v": "addmv",
        "w, u, v": "addr",
        "w, cube, cube": "addbmm",
        "cube, cube": "bmm",
        "cube, cube * 2, cube * 3": "baddbmm",
        "x, y, cube": "bilinear",
        "x, cube, ends": "_grouped_mm",
        "x, wide": "type_as",
        "x, torch.float64": "to type",
        "x, v": "mv prelu bucketize",
        "v, x": "searchsorted",
        "mask, x, y": "where",
        "x, mask, y": "TensorBase.where masked_scatter",
        "x, mask": "masked_select",
        "x, mask, 2.0": "masked_fill",
        "x, index": "take cross_entropy_loss multi_margin_loss nll_loss nll_loss_nd",
        "x, index, v3": "put",
        "x, indices, 1": "take_along_dim",
        "x, 0, index": "index_select",
        "x, 0, index, y": "index_add index_copy",
        "x, 0, index, 2.0": "index_fill",
        "x, (index,), y": "index_put",
        "x, 1, indices": "gather",
        "x, 1, indices, y": "scatter scatter_add",
        "x, 1, indices, y, 'amax'": "scatter_reduce",
        "x, v3": "diagonal_scatter",
        "x, v, 0, 1": "select_scatter",
        "x, y": "slice_scatter",
        "x, (4, 3)": "reshape view repeat tile new_empty new_ones new_zeros",
        "x, (2, 3, 4)": "broadcast_to expand",
        "x, (1, 0)": "permute",
        "x, (1,)": "flip frobenius_norm",
        "x, (1, 2)": "split_with_sizes new_tensor constant_pad_nd pad",
        "x, (2, 2), (1, 2)": "as_strided",
        "x, (2, 2), 3": "new_full",
        "x, 1, (2, 2)": "unflatten",
        "x, 7": "full_like randint_like",
        "x, [1.0]": "new",
        "x, (4,), u, v, 1e-5": "layer_norm native_layer_norm",
        "x, (4,), u": "rms_norm",
        "[x, y]": """cat concat concatenate stack column_stack dstack hstack vstack block_diag
        broadcast_tensors pad_sequence _has_torch_function""",
        "[u, v]": "cartesian_prod",
        "[u, v], indexing='ij'": "meshgrid",
        "[x, w]": "multi_dot",
        "'ij,kj', [x, y]": "einsum",
        "5": """arange bartlett_window blackman_window hamming_window hann_window eye scalar_tensor
        randperm fftfreq rfftfreq""",
        "(2, 3)": "empty ones zeros rand randn Size",
        "2.5": "tensor",
        "torch.Size((2, 3))": "Size.numel",
        "(2, 3), (1, 2)": "empty_strided",
        "(2, 3), 1.5": "full",
        "9, (2, 3)": "randint",
        "0, 1, 5": "linspace logspace",
        "3, 4": "tril_indices triu_indices",
        "p, 2": "multinomial",
        "cube, 2": """adaptive_avg_pool1d adaptive_max_pool1d avg_pool1d max_pool1d
        max_pool1d_with_indices""",
        "image, 2": """adaptive_avg_pool2d adaptive_max_pool2d avg_pool2d max_pool2d group_norm
        max_pool2d_with_indices channel_shuffle pixel_shuffle pixel_unshuffle""",
        "volume, 2": """adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d max_pool3d
        max_pool3d_with_indices""",
        "cube, kernel1": "conv1d conv_transpose1d",
        "image, kernel2": "conv2d conv_transpose2d",
        "volume, kernel3": "conv3d conv_transpose3d",
        "image, kernel2, v, (1, 1), (0, 0), (1, 1), False, (0, 0), 1": "convolution",
        "image, places, (8, 8)": "max_unpool2d",
        "image, 2, 1, 0, 1": "im2col",
        "cube, 3, 2, 1, 0, 1": "col2im",
        "image, grid, 0, 0, False": "grid_sampler",
        "theta, (2, 1, 3, 3), False": "affine_grid_generator",
        "cube, (6,), None": "upsample_nearest1d",
        "image, (6, 6), None": "upsample_nearest2d _upsample_nearest_exact2d",
        "volume, (6, 6, 6), None": "upsample_nearest3d",
        "cube, (6,), False, None": "upsample_linear1d",
        "image, (6, 6), False, None": """upsample_bicubic2d upsample_bilinear2d
        _upsample_bicubic2d_aa _upsample_bilinear2d_aa""",
        "volume, (6, 6, 6), False, None": "upsample_trilinear3d",
        "w, indices": "embedding",
        "w, index, index * 0": "embedding_bag",
        "w, index, 0.1, 2.0": "embedding_renorm",
        "w, u.view(4, 1)": "_weight_norm",
        "x, 4, return_complex=True": "stft",
        "c, 4": "istft",
        "x, y, w, w": "rnn_relu_cell rnn_tanh_cell",
        "x, y, w12, w12": "gru_cell",
        "x, (y, z), w16, w16": "lstm_cell",
        "cube, state, (w, w), False, 1, 0.0, True, False, False": "rnn_relu rnn_tanh",
        "cube, state, (w12, w12), False, 1, 0.5, False, False, False": "gru",
        "cube, (state, state), (w16, w16), False, 1, 0.0, True, False, False": "lstm",
        "cube, torch.tensor([2, 2, 1, 1]), False": "_pack_padded_sequence",
        "w8[:5], lengths, False, 0.0, 3": "_pad_packed_sequence",
        f"cube, cube, cube, {ATTENTION}, None, False, True, None": "_native_multi_head_attention",
        f"cube, {ATTENTION}, True, False, 1e-5, u, v, u, v, w, v, w, v":
            "_transformer_encoder_layer_fwd",
        "image, image, image": "scaled_dot_product_attention",
        "image, u, v, u, scales, False, 0.1, 1e-5, False": "batch_norm instance_norm",
        "x, 0.5, False": effects.DROPOUTS,
        "x, 0.1, 0.3, True": "rrelu",
        "x, y, signs": "cosine_embedding_loss",
        "v3, v3 * 2, signs": "margin_ranking_loss",
        "x, p, True, False, 1e-8, 1": "poisson_nll_loss",
        "cube, indices.view(4, 3), (2, 2, 2, 2), (1, 1, 1, 1)": "ctc_loss",
        "": effects.SETTINGS + """finfo get_default_dtype is_autocast_enabled is_grad_enabled
        is_inference_mode_enabled _are_functorch_transforms_active _get_tracing_state _is_tracing
        _is_any_autocast_enabled _is_torch_function_mode_enabled _len_torch_dispatch_stack
        clear_autocast_cache is_available _cuda_isCurrentStreamCapturing current_accelerator""",
        "x[0, 0]": "_get_value",
        "'cpu'": "torch.device _is_autocast_available get_autocast_dtype _log_api_usage_once",
        "True": "_set_grad_enabled set_autocast_cache_enabled",
        "'cpu', False": "set_autocast_enabled",
        "'cpu', torch.bfloat16": "set_autocast_dtype",
        "torch.int32": "iinfo",
        "torch.int32, torch.float32": "can_cast promote_types",
    }
)  # fmt: skip

#: These only make sense together, as `test_mode_switches` runs them.
NESTING = "autocast_increment_nesting autocast_decrement_nesting _InferenceMode __enter__ __exit__"
#: `test_generation_torch.py` has these, whose arguments are not PyTorch's tensors, and
#: `test_autograd_functions_torch.py` has `apply`.
ELSEWHERE = f"{NESTING} apply from_numpy {effects.QUANTIZED}".split()
SPECS = [
    (function, spec)
    for function, spec in TORCH.framework.rows
    if function.__name__ not in ELSEWHERE and spec is not BREAK and spec.stand_in is None
]


def sample(function):
    name = function.__name__
    if name.startswith("_foreach_"):
        arguments = SAMPLES[name.removeprefix("_foreach_").rstrip("_")]
        return re.sub(r"\b([a-z]\w*)", r"[\1, \1 * 0.5]", arguments)
    plain = re.sub(r"^(linalg|fft|special)_|^__|_+$", "", name)
    # An augmented or reflected operator takes the sample of the plain one.
    names = [label(function), name, plain, plain[1:] if name.startswith("__") else plain]
    names += [plain[1:]] if label(function).startswith("_operator.") else []
    return SAMPLES[next(key for key in names if key in SAMPLES)]


@pytest.mark.parametrize(("function", "spec"), SPECS, ids=[label(entry[0]) for entry in SPECS])
def test_spec(function, spec):
    if "cuda" in function.__name__.removeprefix("is_cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    check_spec(TORCH, function, spec, sample(function))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("batch_norm", "image, u, v, v * 0, scales, True, 0.1, 1e-5, False"),
        ("instance_norm", "image, u, v, v * 0, scales, True, 0.1, 1e-5, False"),
        ("dropout", "x, 0.5, True"),
        ("dropout", "x, p=0.5, train=True"),
        ("dropout", "x, 0.0, True"),
        ("dropout_", "x, 0.5, True"),
        ("alpha_dropout", "x, 0.5, True"),
        ("feature_dropout", "image, 0.5, True"),
        ("rrelu", "x, 0.1, 0.3, False"),
        ("rnn_tanh", "cube, state.repeat(2, 1, 1), (w,) * 4, False, 2, 0.5, True, False, False"),
        ("rnn_tanh", "w8[:5], lengths, cube[:, :2], (w,) * 4, False, 2, 0.5, True, False"),
        ("scaled_dot_product_attention", "image, image, image, dropout_p=0.5"),
        ("scaled_dot_product_attention", "image, image, image, None, 0.5"),
        ("relu_", "input=x"),
        ("relu_", "a=x"),
        ("clamp_", "x1=x, min=0"),
        ("add", "x, y, out=z"),
        ("iadd", "1, x"),
    ],
)
def test_effects_that_depend_on_arguments(name, arguments):
    function, spec = next(entry for entry in SPECS if entry[0].__name__ == name)
    check_effects(TORCH, function, spec, arguments)
    check_translation(TORCH, f"f({arguments})", f=function)


def test_mode_switches():
    def mixed(x, w):
        with torch.autocast("cpu"):
            low = x @ w
        with torch.inference_mode():
            doubled = x * 2
        with torch.no_grad():
            return low, doubled, x @ w

    check_translation(TORCH, "mixed(x, w)", mixed=mixed)
    assert torch.autocast_increment_nesting() - 1 == torch.autocast_decrement_nesting() == 0
