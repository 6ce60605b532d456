"""What NumPy's functions and methods read and write.

A name is looked up among the functions, the array methods and the scalar methods alike. Calls
that return Python values computed from data, or take a callback, are absent: they are breaks.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sot._frameworks import tables
from sot._frameworks.numpy import lowerings, ufuncs
from sot._frameworks.numpy.lowerings import LOWERINGS, METHOD_LOWERINGS
from sot._frameworks.specs import OpSpec
from sot._frameworks.tables import BREAK, CONSTANT, TENSOR, Entry, entries

# The type codes of the dtypes that the graph has, and of those that only NumPy computes in.
_GRAPH_CODES, _LIBRARY_CODES = "?bBhHiIlLqQefd", "FD"
SCALAR_TYPES = tuple(np.dtype(code).type for code in _GRAPH_CODES + _LIBRARY_CODES)
_TENSORS = (np.ndarray, np.generic)
_NEED_AN_AXIS = ("diagonal", "nonzero", "searchsorted", "swapaxes", "trace")

CONSTRUCTORS = """
    arange array asanyarray asarray ascontiguousarray asfortranarray astype bartlett blackman copy
    diag_indices empty empty_like eye full full_like geomspace hamming hanning identity indices
    ix_ linspace logspace meshgrid ones ones_like tri tril_indices triu_indices vander zeros
    zeros_like
"""
SHAPES = """
    append array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to
    column_stack delete diag diagflat diagonal dsplit dstack expand_dims flatten flip fliplr flipud
    hsplit hstack imag insert matrix_transpose moveaxis pad ravel real repeat reshape roll
    rollaxis rot90 split squeeze swapaxes take_along_axis tile transpose tril triu unstack view
    vsplit vstack where T mT
"""
SEARCHES = """
    argpartition argsort argwhere bincount count_nonzero digitize extract flatnonzero histogram
    histogram2d intersect1d isin lexsort nonzero ravel_multi_index searchsorted select setdiff1d
    union1d unique unravel_index
"""
NUMERICS = """
    angle average convolve corrcoef correlate cov cross cumulative_prod cumulative_sum diff ediff1d
    einsum gradient i0 inner interp isclose kron polyfit polyval sinc tensordot trapezoid unwrap
    vdot
"""
#: By the position of `out`, which methods share with functions because `self` comes first.
OUT_AT = {
    1: "fix isneginf isposinf",
    2: """amax amin argmax argmin around choose concatenate dot max min nanargmax nanargmin
          nanmax nanmin outer ptp round stack""",
    3: """clip compress cumprod cumsum mean nancumsum nanmean nanprod nanstd nansum nanvar prod std
          sum take var""",
    5: "trace",
}
#: By the position of `overwrite_input`, which follows `out`.
OVERWRITE_AT = {3: "median nanmedian", 4: "nanpercentile nanquantile percentile quantile"}
#: Functions that write their first argument, by its keyword.
WRITERS = {"dst": "copyto", "a": "fill_diagonal put putmask", "arr": "place put_along_axis"}
WRITING_METHODS = "fill partition put sort"
LINALG = """
    cholesky cond det eig eigh eigvals eigvalsh inv lstsq matrix_norm matrix_power matrix_rank
    multi_dot norm pinv qr slogdet solve svd svdvals vector_norm
"""
FFT = "fftfreq fftshift ifftshift rfftfreq"
TRANSFORMS = "fft fft2 fftn ifft ifft2 ifftn irfft irfft2 irfftn rfft rfft2 rfftn"

TYPE_FUNCTIONS = """
    broadcast_shapes can_cast dtype finfo iinfo iscomplexobj isrealobj isscalar issubdtype
    promote_types result_type
"""


def _everywhere(names: str, spec: OpSpec = TENSOR) -> Iterator[Entry]:
    yield from entries(np, names, spec, LOWERINGS)
    # Early releases of NumPy 2 have an attribute `ptp`, which only says that the method is gone.
    methods = [name for name in names.split() if name != "ptp"]
    yield from entries(np.ndarray, " ".join(methods), spec, METHOD_LOWERINGS)
    on_scalars = " ".join(name for name in methods if name not in _NEED_AN_AXIS)
    yield from entries(np.generic, on_scalars, spec, METHOD_LOWERINGS)


def other_ufunc(ufunc: Any) -> OpSpec | None:
    """Take a ufunc of another library, such as `scipy.special`, unless it may call into Python."""
    loops = ufunc.types if isinstance(ufunc, np.ufunc) else []
    if not loops or any("O" in loop for loop in loops):
        return None
    return OpSpec(writes=tuple(range(ufunc.nin, ufunc.nargs)))


def _is_new_array(shape: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> bool:
    """Whether `np.ndarray` is called as `np.empty` would be, rather than on a buffer."""
    return not args and kwargs.keys() <= {"order"}


def _ufuncs() -> Iterator[Entry]:
    builtin = [value for value in vars(np).values() if isinstance(value, np.ufunc)]
    builtin.remove(np.isnat)  # It takes only dates, which are not tensors.
    for ufunc in builtin:
        outputs = tuple(range(ufunc.nin, ufunc.nargs))
        yield ufunc, OpSpec(writes=outputs, lower=ufuncs.LOWERINGS.get(ufunc.__name__))

    def is_builtin(ufunc: Any, *args: Any, **kwargs: Any) -> bool:
        # One made by `frompyfunc` calls back into Python.
        return ufunc in builtin

    for name, written in (("reduce", 4), ("accumulate", 4), ("reduceat", 5), ("at", 1)):
        spec = OpSpec(writes=(written,), lower=lowerings.UFUNC_METHODS.get(name))
        yield getattr(np.ufunc, name), tables.only_if(is_builtin, spec)
    yield np.ufunc.outer, tables.only_if(is_builtin, OpSpec(lower=lowerings.UFUNC_METHODS["outer"]))


def _writers() -> Iterator[Entry]:
    for position, names in OUT_AT.items():
        yield from _everywhere(names, OpSpec(writes=(position,)))
    yield from entries(np, "all any", OpSpec(writes=(2,)), LOWERINGS)
    for cls in _TENSORS:
        # Older releases of the methods take an undocumented dtype before `out`.
        yield from entries(cls, "all any", OpSpec(writes=(2, 3)), METHOD_LOWERINGS)
    for position, names in OVERWRITE_AT.items():
        sparing = OpSpec(writes=(position - 1,))
        overwriting = OpSpec(writes=(0, "a", position - 1))
        yield from entries(
            np, names, tables.switched(position, "overwrite_input", overwriting, sparing)
        )
    for keyword, names in WRITERS.items():
        yield from entries(np, names, OpSpec(writes=(0, keyword)), LOWERINGS)
    yield from entries(np.ndarray, WRITING_METHODS, OpSpec(writes=(0,)), METHOD_LOWERINGS)
    for cls in _TENSORS:
        yield from entries(cls, "conj conjugate", OpSpec(writes=(1,)))
    yield from entries(np.fft, TRANSFORMS, OpSpec(writes=(4,)))

    def copies(x: Any = None, copy: Any = True, *args: Any, **kwargs: Any) -> bool:
        return copy is True

    yield (
        np.nan_to_num,
        tables.only_if(copies, OpSpec(lower=LOWERINGS["nan_to_num"]), OpSpec(writes=(0, "x"))),
    )


def _is_tensor(*args: Any, **kwargs: Any) -> bool:
    return len(args) == 1 and not kwargs and isinstance(args[0], _TENSORS)


def _metadata() -> Iterator[Entry]:
    yield from entries(np, TYPE_FUNCTIONS, CONSTANT)
    for cls in _TENSORS:
        yield from entries(cls, "device dtype itemsize", CONSTANT)
    for name, spec in (("ndim", CONSTANT), ("shape", tables.SHAPE), ("size", tables.NUMEL)):
        yield getattr(np, name), tables.only_if(_is_tensor, spec, BREAK)
        for cls in _TENSORS:
            yield getattr(cls, name), spec
    yield from entries(np.ndarray, "nbytes strides", tables.LAYOUT)


def rows() -> list[Entry]:
    """Return each callable with its spec."""
    operands = (int, float, complex, list, tuple)
    return tables.unique(
        [
            *_metadata(),
            *_ufuncs(),
            *_writers(),
            *_everywhere(CONSTRUCTORS + SHAPES + SEARCHES + NUMERICS),
            *entries(np, "partition sort"),
            *entries(np.lib.stride_tricks, "sliding_window_view"),
            (np.ndarray, tables.only_if(_is_new_array, OpSpec(lower=LOWERINGS["empty"]))),
            *entries(np.linalg, LINALG, TENSOR, {"norm": lowerings.norm}),
            *entries(np.fft, FFT),
            *((np.dtype(code).type, TENSOR) for code in _LIBRARY_CODES),
            *((np.dtype(code).type, OpSpec(lower=LOWERINGS["scalar"])) for code in _GRAPH_CODES),
            *tables.special_method_entries(np.ndarray, METHOD_LOWERINGS),
            *tables.operator_entries(_TENSORS, np.ndarray, operands, METHOD_LOWERINGS),
        ]
    )
