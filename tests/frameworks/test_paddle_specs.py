"""Every spec of the Paddle table against eager."""

import warnings

import paddle
import pytest

from sot._frameworks.paddle import effects
from sot._frameworks.tables import BREAK, entries
from tests.frameworks.paddle_library import PADDLE
from tests.frameworks.spec_checks import by_name, check_effects, check_spec, check_translation

ADAM = "x, y, rate, z, p, None, power1, power2, None, None, 0.9, 0.999, 1e-8"
RESIZE = "None, None, None, 'NCHW', -1, 6, 6, []"
KERNELS = by_name(
    {
        "p": effects.UNARY + """angle assign conj gelu hardswish isfinite isinf isnan logical_not
        logsigmoid relu6 sign softsign swish tanh_shrink mean_all squared_l2_norm argmax argmin
        nonzero numel shape64 bernoulli poisson tril triu""",
        "p, 0": "round",
        "p, 1.0, 20.0": "softplus stanh selu hardsigmoid thresholded_relu",
        "p, q": effects.BINARY + """atan2 complex elementwise_pow equal equal_all fmax fmin
        greater_equal greater_than heaviside less_equal less_than logical_and logical_or logical_xor
        maximum minimum not_equal kron bce_loss assign_out_""",
        "p, q, 0.5": "dist huber_loss",
        "p[:, :1], q[:, :1], 0.5": "log_loss",
        "above": "acosh",
        "i": "bitwise_not",
        "i, j": "bitwise_and bitwise_or bitwise_xor",
        "i, j, True": "bitwise_left_shift bitwise_right_shift",
        "c": "as_real imag real",
        "grid": "as_complex",
        "p, 0.25": """celu elu fill hardshrink leaky_relu logit mish pow softshrink
        exponential_""",
        "x, -0.5, 0.5": "clip hardtanh",
        "x, 2.0, 0.5, True": "scale",
        "x, 1": "softmax log_softmax unbind",
        "x, 1, False, False": "cumprod argsort",
        "x, 1, False, False, False": "cumsum logcumsumexp",
        "x, 1, int64": "cummax cummin",
        "x, [1], False": "amax amin max mean min",
        "mask, [1], False": "all any",
        "x, [1], None, False": "sum",
        "x, [1], False, False": "prod frobenius_norm logsumexp",
        "x, 2.0, 1, 1e-12, False, False": "p_norm",
        "x, 2, 1, False": "kthvalue",
        "x, 2, 1, True, True": "topk",
        "x, 0, 0, 1": "trace diagonal",
        "x, 0, 0.0": "diag",
        "x, 0, -2, -1": "diag_embed",
        "i, True, True, True, [], int64": "unique",
        "index, None, 0": "bincount",
        "v, u, False, False": "searchsorted",
        "x, y, 1e-5, 1e-8, False": "allclose isclose",
        "x, paddle.float64": "cast",
        "x, y, p": "lerp",
        "x, mask, one": "masked_fill",
        "x, mask": "masked_select",
        "mask, x, y": "where",
        "x, v, 'NCHW', 'channel'": "prelu",
        "[x, y]": "add_n broadcast_tensors",
        "[u, v]": "meshgrid",
        "[x, y], 1": "concat stack",
        "x, [2, 3, 4]": "expand",
        "v, x, [3, 4]": "expand_as",
        "x, 0, 1": "flatten",
        "x, [1]": "flip squeeze unsqueeze",
        "x, [1, 0]": "transpose",
        "x, [4, 3]": "reshape tile",
        "x, [1], [1]": "roll",
        "x, 2, 1, -1": "repeat_interleave",
        "x, [1, -1], 1": "split",
        "x, 2, 1": "split_with_num",
        "x, 0, 3": "unstack",
        "x, [1], [1], [3], [1], []": "slice",
        "x, [1], [0], [4], [2]": "strided_slice",
        "x, index, 0": "gather index_select",
        "x, labels": "gather_nd",
        "x, indices": "index_sample",
        "x, indices, 1": "take_along_axis",
        "x, indices, y, 1, 'assign', True": "put_along_axis",
        "x, index, y, 0": "index_add",
        "x, [index], y, False": "index_put",
        "x, index, y, True": "scatter",
        "x, labels, y": "scatter_nd_add",
        "x, [1, 0, 0, 1], 0.0": "pad",
        "volume, [1] * 6, 'reflect', 0.0, 'NCDHW'": "pad3d",
        "image, 2, 'NCHW'": "channel_shuffle pixel_shuffle pixel_unshuffle",
        "[2, 3], f32, cpu": "empty",
        "x, f32, cpu": "empty_like",
        "2, 3, f32, cpu": "eye",
        "[2, 3], 1.5, f32, cpu": "full",
        "x, 1.5, f32, cpu": "full_like",
        "index, 3": "one_hot",
        "x, y, w, 1.0, 1.0": "addmm",
        "cube, cube, cube, 1.0, 1.0": "baddbmm",
        "x, y, cube, None": "bilinear",
        "cube, cube": "bmm",
        "x, y, False, True": "matmul",
        "x, w, v": "linear",
        "x, w, v, False": "linear_v2",
        "x, v": "mv",
        "u, v": "dot",
        "x, y, 0": "cross",
        "spd": "det inverse",
        "spd, False": "cholesky svd",
        "spd, 'L'": "eigh",
        "spd, 'reduced'": "qr",
        "spd, 2": "matrix_power",
        "spd, w": "solve",
        "spd, w, True, False, False": "triangular_solve",
        "c, [1], 'backward', True": "fft_c2c",
        "c, [1], 'backward', False, 0": "fft_c2r",
        "x, [1], 'backward', True, True": "fft_r2c",
        "theta, [2, 1, 3, 3], True": "affine_grid",
        "image, grid": "grid_sample",
        f"image, {RESIZE}, 'bicubic', False, 0": "bicubic_interp",
        f"image, {RESIZE}, 'bilinear', False, 0": "bilinear_interp",
        f"image, {RESIZE}, 'nearest', False, 0": "nearest_interp",
        f"cube, {RESIZE}, 'linear', False, 0": "linear_interp",
        "image, kernel2, [1, 1], [0, 0], 'EXPLICIT', [1, 1], 1, 'NCHW'": "conv2d",
        "image, depthwise, [1, 1], [0, 0], 'EXPLICIT', 4, [1, 1], 'NCHW'": "depthwise_conv2d",
        "image, kernel2, [1, 1], [0, 0], [], [], 'EXPLICIT', 1, [1, 1], 'NCHW'": "conv2d_transpose",
        "image, depthwise, [1, 1], [0, 0], [], [], 'EXPLICIT', 4, [1, 1], 'NCHW'":
            "depthwise_conv2d_transpose",
        "volume, kernel3, [1] * 3, [0] * 3, 'EXPLICIT', 1, [1] * 3, 'NCDHW'": "conv3d",
        "volume, kernel3, [1] * 3, [0] * 3, [], [], 'EXPLICIT', 1, [1] * 3, 'NCDHW'":
            "conv3d_transpose",
        "image, [2, 2], [1, 1], [0, 0], False, True, 'NCHW', 'max', False, False, 'EXPLICIT'":
            "pool2d",
        "volume, [2] * 3, [1] * 3, [0] * 3, False, True, 'NCDHW', 'avg', False, False, 'EXPLICIT'":
            "pool3d",
        "image, [2, 2], [1, 1], [0, 0], False, False, False": "max_pool2d_with_index",
        "image, [2, 2], [1, 1], [0] * 4, [1, 1]": "unfold",
        "cube, [3, 3], [2, 2], [1, 1], [0] * 4, [1, 1]": "fold",
        "indices, w, 1, False": "embedding",
        "image, u, v, 1e-5, 2, 'NCHW'": "group_norm",
        "image, u, v, 1e-5": "instance_norm",
        "x, u, v, 1e-5, 1": "layer_norm",
        "image, u, scales, u, v, True, 0.9, 1e-5, 'NCHW', True, False": "batch_norm",
        "x, None, 0.5, True, 'upscale_in_train', 0, False": "dropout",
        "x, 0.1, 0.3, True": "rrelu",
        "x, labels, False, True, True, -100, -1": "cross_entropy_with_softmax",
        "x, p, 'none', False": "kldiv_loss",
        "p, None, 0.1": "label_smooth",
        "x, index, None, -100, 'mean'": "nll_loss",
        "x, p, None, False, -100": "sigmoid_cross_entropy_with_logits",
        "[2, 3], 0.0, 1.0, 0, f32, cpu": "gaussian",
        "x, 0.0, 1.0, 0": "gaussian_inplace_",
        "[2, 3], f32, 0.0, 1.0, 0, cpu": "uniform",
        "x, 0.0, 1.0, 0, 0, 0, 1.0": "uniform_inplace_",
        "x, 1.0, False, -1": "gumbel_softmax",
        "p, 2, False": "multinomial",
        "0, 9, [2, 3], int64, cpu": "randint",
        "5, int64, cpu": "randperm",
        "x, y, p, q, rate, None, 0.95, 1e-6, False": "adadelta_",
        "x, y, p, rate, None, 1e-6, False": "adagrad_",
        f"{ADAM}, False, 1000, False, False, False": "adam_",
        f"{ADAM}, 1.0, 0.01, True, False, 1000, False, False, False": "adamw_",
        "x, y, z, rate, None, 0.9, False, '', 0.0, False, 1.0": "momentum_",
        "x, above, y, z, rate, p, None, 1e-6, 0.9, 0.5, True, False": "rmsprop_",
        "x, rate, y, None, False": "sgd_",
    }
)  # fmt: skip
OTHERS = by_name(
    {
        "p": effects.METHODS + effects.METADATA + effects.TENSOR_QUERIES + """ shape neg pos abs
        empty_like ones_like zeros_like std var to_tensor is_contiguous""",
        "p, q": "add sub mul truediv floordiv mod pow lt le gt ge eq ne",
        "i, j": "and or xor lshift rshift",
        "i, 3": "__rand__ __ror__ __rxor__",
        "i": "invert",
        "x, [4, 3]": "reshape",
        "x, y": "assign",
        "x, labels": "base_softmax_with_cross_entropy",
        "image, [6, 6]": "interpolate",
        "image, u, scales, u, v": "batch_norm",
        "w, spd": "matmul",
        "x, (1,)": "getitem _getitem_dygraph",
        "x, (1,), v": "setitem _setitem_dygraph",
        "x, False": "_tensor_use_gpudnn",
        "5": "arange eye randperm",
        "[2, 3]": "empty ones zeros rand randn standard_normal uniform",
        "0.0, 1.0, [2, 3]": "normal",
        "0, 9, [2, 3]": "randint",
        "0, 1, 5": "linspace",
        "[2, 3], 1.5": "full",
        "x, 0.5": "clip full_like",
        "'ij,kj', x, y": "einsum",
        "mask, x, 0.5": "where",
        "": effects.BUILD_FACTS + "_has_grad CPUPlace",
        "True": "_set_has_grad",
        "f32": "finfo",
        "int64": "iinfo",
        "cpu": "is_cpu_place is_custom_place is_gpu_place is_xpu_place",
        "flags_registry, 'FLAGS_check_nan_inf'": "is_public GlobalVarGetterSetterRegistry.getitem",
        "program": "random_seed",
        "[2, 1], [3]": "broadcast_shape",
        "amp": "AmpAttrs._amp_level",
    }
)  # fmt: skip


def names_by_identity():
    """Name callables by where they are found: wrappers and getters have no useful `__name__`."""
    core = paddle.base.core
    classes = (core.pir.Program, core.AmpAttrs, type(core.globals()), core.Place)
    names = {}
    for owner in (*classes, core, paddle, paddle.Tensor):
        for name in vars(owner):
            plain = name.strip("_") if name.startswith("__") else name
            key = f"{owner.__name__}.{plain}"
            unreflected = plain[1:] if name.startswith("__") else plain
            options = (key, name, plain, unreflected)
            found = [option for option in options if option in OTHERS]
            if found:
                for function, _ in entries(owner, name):
                    names[id(function)] = found[0]
    return names


NAMES = names_by_identity()
#: `tests/training` covers the name of a parameter, and batch norm's warning.
SPECS = [
    (function, spec)
    for function, spec in PADDLE.framework.rows
    if spec is not BREAK and function is not paddle.Tensor.name and function is not warnings.warn
]


def name_of(function):
    return NAMES.get(id(function), function.__name__)


def sample(function):
    name = name_of(function)
    if getattr(paddle._C_ops, name, None) is function:
        return KERNELS[name if name in KERNELS else name.removesuffix("_")]
    return OTHERS[next(key for key in (name, name.strip("_"), name[1:]) if key in OTHERS)]


@pytest.mark.parametrize(("function", "spec"), SPECS, ids=[name_of(entry[0]) for entry in SPECS])
def test_spec(function, spec):
    # That kernel leaves some of its results uninitialised.
    values = function is not paddle._C_ops.batch_norm
    check_spec(PADDLE, function, spec, sample(function), values)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("batch_norm", "image, u, scales, v, v, False, 0.9, 1e-5, 'NCHW', False, False"),
        ("batch_norm", "image, u, scales, v, v, False, 0.9, 1e-5, 'NCHW', True, False"),
        ("batch_norm", "image, u, scales, v, v, True, 0.9, 1e-5, 'NCHW', False, True"),
        ("batch_norm", "image, u, scales, v, v, True, 0.9, 1e-5, 'NCHW', False, False"),
        ("dropout", "x, None, 0.5, False, 'upscale_in_train', 0, False"),
        ("rrelu", "x, 0.1, 0.3, False"),
    ],
)
def test_effects_that_depend_on_arguments(name, arguments):
    function = getattr(paddle._C_ops, name)
    spec = next(spec for key, spec in SPECS if key is function)
    check_effects(PADDLE, function, spec, arguments)
    check_translation(PADDLE, f"f({arguments})[0]", f=function)
