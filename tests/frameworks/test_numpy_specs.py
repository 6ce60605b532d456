"""Every spec of the NumPy table against eager."""

import inspect
import re

import numpy as np
import pytest

from sot._frameworks.numpy import effects
from tests.frameworks.numpy_library import NUMPY
from tests.frameworks.spec_checks import (
    by_name,
    check_effects,
    check_spec,
    check_translation,
    label,
)

SAMPLES = by_name(
    {
        "p": " ".join([*effects.OUT_AT.values(), *effects.OVERWRITE_AT.values()])
        + effects.CONSTRUCTORS + effects.SHAPES + effects.SEARCHES + effects.NUMERICS
        + effects.TRANSFORMS + """ all any conj conjugate nan_to_num sort fftshift ifftshift ndim
        shape size device dtype itemsize nbytes strides iscomplexobj isrealobj isscalar result_type
        neg pos abs """ + " ".join(scalar.__name__ for scalar in effects.SCALAR_TYPES),
        "p, q": """add sub mul truediv floordiv mod pow divmod lt le gt ge eq ne append isclose isin
        intersect1d setdiff1d union1d inner kron outer vdot copyto""",
        "i, j": """and or xor lshift rshift bitwise_and bitwise_or bitwise_xor left_shift
        right_shift gcd lcm""",
        "i": "invert bitwise_count",
        "p, i": "ldexp",
        "above": "arccosh",
        "x, w": "dot matmul",
        "w, spd": "rmatmul solve lstsq tensordot",
        "w, v": "matvec",
        "v, w": "vecmat",
        "spd": effects.LINALG,
        "spd, w": "solve lstsq",
        "spd, 2": "matrix_power",
        "[x, w]": "multi_dot",
        "5": """arange bartlett blackman diag_indices eye hamming hanning identity tri tril_indices
        triu_indices fftfreq rfftfreq""",
        "(2, 3)": "empty ndarray ones zeros indices broadcast_shapes",
        "(2, 3), 1.5": "full",
        "1, 9, 5": "geomspace linspace logspace",
        "x, np.float64": "astype",
        "x, 2": """full_like fill fill_diagonal expand_dims repeat tile roll pad hsplit delete
        array_split partition argpartition getitem""",
        "x, 3": "split vsplit",
        "v, 2": "sliding_window_view",
        "cube, 2": "dsplit",
        "x, 1": "count_nonzero rollaxis",
        "x, axis=1": "cumulative_prod cumulative_sum",
        "x, 0, 1": "moveaxis swapaxes clip insert",
        "x, 0.5": "percentile quantile nanpercentile nanquantile",
        "x, 1, v": "setitem",
        "x, (4, 3)": "reshape",
        "x, (2, 3, 4)": "broadcast_to",
        "[x, y]": "block column_stack concatenate dstack hstack stack vstack lexsort",
        "x, v": "broadcast_arrays",
        "u, v": "meshgrid convolve correlate polyval histogram2d",
        "np.arange(4), v": "searchsorted",
        "wide": "histogram",
        "u, v, 1": "polyfit",
        "x, np.arange(4), v": "interp",
        "x, np.arange(4)": "digitize",
        "v3, v3": "cross",
        "v": "vander",
        "index": "bincount ix_",
        "index, (2, 2)": "unravel_index",
        "(index, index), (3, 3)": "ravel_multi_index",
        "index, (v3, v3 * 2, v3 * 3)": "choose",
        "x, index": "take",
        "x, index, v3": "put",
        "x, indices, 1": "take_along_axis",
        "x, indices, y, 1": "put_along_axis",
        "x, mask, y": "putmask place",
        "mask, x, y": "where",
        "mask, x": "extract",
        "[mask, flags], [x, y]": "select",
        "[True, False], x": "numpy.compress",
        "x, [True, False]": "ndarray.compress",
        "'ij,kj', x, y": "einsum",
        "np.add, x": "reduce accumulate",
        "np.add, x, index": "reduceat",
        "np.add, x, index, v": "at",
        "np.add, u, v": "ufunc.outer",
        "np.float32": "finfo numpy.dtype",
        "np.int8": "iinfo",
        "np.int8, np.float32": "can_cast issubdtype promote_types",
    }
)  # fmt: skip
DRAWS = by_name(
    {
        "size=3": """exponential gumbel laplace logistic lognormal normal poisson random rayleigh
        random_sample standard_cauchy standard_exponential standard_normal uniform""",
        "2, size=3": "chisquare choice gamma integers randint standard_gamma standard_t weibull",
        "2, 0.5, size=3": "beta binomial vonmises",
        "0.5, size=3": "geometric",
        "0, 1, 2, size=3": "triangular",
        "3": "permutation rand randn",
        "scales": "dirichlet shuffle",
        "5, [0.5, 0.5]": "multinomial",
        "u, spd": "multivariate_normal",
    }
)
#: The methods of scalars, where the arguments of an array's method do not fit.
ON_SCALARS = by_name(
    {
        "1": "reshape",
        "index * 0": "take",
        "[True]": "compress",
    }
)
SPECS = NUMPY.framework.rows


def sample(function):
    owner, name = label(function).split(".")[-2:]
    if owner in ("RandomState", "Generator"):
        receiver = {"RandomState": "legacy, ", "Generator": "generator, "}[owner]
        return ("" if hasattr(function, "__self__") else receiver) + DRAWS[name]
    if owner == "generic":
        if name in ON_SCALARS:
            return f"scalar, {ON_SCALARS[name]}"
        return "count, (u, v, u)" if name == "choose" else re.sub("^[px]", "scalar", SAMPLES[name])
    plain = name.strip("_")
    is_operator = owner == "_operator" or name.startswith("__")
    for key in (label(function), name, plain, plain[1:] if is_operator else plain):
        if key in SAMPLES:
            return SAMPLES[key]
    assert isinstance(function, np.ufunc)
    return SAMPLES["neg" if function.nin == 1 else "add"]


@pytest.mark.parametrize(("function", "spec"), SPECS, ids=[label(entry[0]) for entry in SPECS])
def test_spec(function, spec):
    check_spec(NUMPY, function, spec, sample(function), values=function is not np.ndarray)


ANY_TAKES_DTYPE = "dtype" in inspect.signature(np._core._methods._any).parameters


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (np.add, "x, y, z"),
        (np.divmod, "x, p, y, z"),
        (np.ufunc.reduce, "np.add, x, 0, None, v"),
        (np.ufunc.accumulate, "np.add, x, 0, None, y"),
        (np.ufunc.reduceat, "np.add, x, index, 0, None, y"),
        (np.sum, "x, 0, None, v"),
        (np.ndarray.sum, "x, 0, None, v"),
        (np.max, "x, 0, v"),
        (np.ndarray.max, "x, 0, v"),
        (np.any, "x, 0, v"),
        (np.ndarray.any, "x, 0, None, v" if ANY_TAKES_DTYPE else "x, 0, v"),
        (np.ndarray.conj, "x, y"),
        (np.clip, "x, 0, 1, y"),
        (np.ndarray.clip, "x, 0, 1, y"),
        (np.dot, "x, w, y"),
        (np.fix, "x, y"),
        (np.trace, "cube, 0, 0, 1, None, v"),
        (np.fft.fft, "x, None, -1, None, c"),
        (np.median, "x, 0, v"),
        (np.median, "x, overwrite_input=True"),
        (np.quantile, "x, 0.5, None, None, True"),
        (np.nan_to_num, "odd, copy=False"),
        (np.copyto, "x, src=y"),
        (np.random.Generator.random, "generator, None, np.float64, wide"),
        (np.random.Generator.standard_gamma, "generator, 2, None, np.float64, wide"),
    ],
)
def test_effects_that_depend_on_arguments(function, arguments):
    spec = next(spec for key, spec in SPECS if key is function)
    check_effects(NUMPY, function, spec, arguments)
    check_translation(NUMPY, f"f({arguments})", f=function)
