"""What the engine needs to know about a framework: its tensors and an `OpSpec` per callable.

The engine reads these records once, when a framework is registered. A C callable with no
spec is a graph break. A Python function with no spec is inlined; with one it is opaque.
"""

from __future__ import annotations

import contextvars
import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Kind(enum.IntEnum):
    """What a call does. The values mirror `CallKind` in `opcode/tensors/framework.h`."""

    #: Returns tensors (fresh ones, views or its own arguments), tuples and lists of them, or
    #: None. It changes only the arguments named by `OpSpec.writes`. Replay checks the results'
    #: layouts, so their sizes may depend on the data.
    TENSOR = 0
    #: As TENSOR, and it advances a random stream.
    RANDOM = 1
    #: Switches a mode, such as gradient recording. Returns None or a constant. If it is a class,
    #: its instance is a context manager, whose `__enter__` and `__exit__` are STATE too.
    STATE = 2
    #: The result follows from constant arguments, `Framework.modes`, and the tensors' type,
    #: dtype, rank, device and gradient flag. It is computed once, while recording.
    CONSTANT = 3
    #: Reads state and changes nothing. It is called again on every replay, and guarded.
    QUERY = 4
    #: The sizes of the first argument as a tuple or list, or one of them if given an axis.
    SHAPE = 5
    #: The number of elements of the first argument.
    NUMEL = 6
    #: Always runs in Python. For Python functions that must not be inlined, and for `specialize`.
    BREAK = 7
    #: Follows from the tensors' sizes and strides: CONSTANT while those are, and QUERY otherwise.
    LAYOUT = 8


class OpSpec(NamedTuple):
    """The effects of one callable, and how it becomes graph operations."""

    kind: Kind = Kind.TENSOR
    #: Positions and keywords of the arguments whose tensors are written. A keyword `out` is
    #: always taken as written.
    writes: tuple[int | str, ...] = ()
    #: `lower(builder, *args, **kwargs)` returns the call's result with graph values for tensors.
    lower: Callable[..., Any] | None = None
    #: `specialize(*args, **kwargs)` sees the real arguments while recording and returns the spec
    #: that applies. It may look at constants and at the tensors' dtype and rank, never at data or
    #: sizes. Unless it is an operator's, it may also ask whether a number that changes is zero.
    specialize: Callable[..., OpSpec] | None = None
    #: A Python function that a recording inlines in place of the callable, whose kind is BREAK.
    stand_in: Callable[..., Any] | None = None


class FloatErrors(NamedTuple):
    """NumPy's error state: floating-point exceptions that warn or raise."""

    variable: contextvars.ContextVar[Any]
    #: Reads the current state. Returns the exceptions that are not ignored (1 divide, 2 overflow,
    #: 4 underflow, 8 invalid), and a value for `variable` under which exactly those raise.
    inspect: Callable[[], tuple[int, Any]]
    #: The C function that takes keywords, and gives a value which amends the current state by them.
    make: Callable[..., Any]
    #: `amend(settings, **keywords)` joins the keywords of a call of `make` to earlier settings, or
    #: to None. Settings are a callable that does what those calls would, and equal ones are one
    #: object. It gives None for keywords that it does not know.
    amend: Callable[..., Callable[[], Any] | None]


class Autograd(NamedTuple):
    """How calls that record gradients become native. See `opcode/native/autograd.h`."""

    #: Maps an `OpSpec.lower` to a lowering whose gradient is the framework's too, or to None. If it
    #: writes a tensor without a gradient, the framework's call must not advance its version.
    lowering: Callable[[Callable[..., Any]], Callable[..., Any] | None]
    #: Takes a sample run of a region, and the lowering of its first call, which tells of autocast.
    #: Returns the `Fusion` that makes its autograd nodes, or raises `Unsupported`.
    observe: Callable[[object, Callable[..., Any]], Any]
    #: Maps an `OpSpec.lower` to None, or to how many of the call's first tensor arguments, and
    #: whether its result, must be out of everyone's reach for it to be fused. They are those after
    #: a write to which the lowering's gradient would not be the framework's.
    private_tensors: Callable[[Callable[..., Any]], tuple[int, bool] | None]


class Cuda(NamedTuple):
    """How calls on CUDA tensors become native. See `docs/cuda.md`."""

    #: Maps an `OpSpec.lower` to what replaces it there, or to None. It may ask the framework's
    #: `autocast_modes`, and those below.
    lowering: Callable[[Callable[..., Any]], Callable[..., Any] | None]
    #: As `Framework.allocator`, with the device's ordinal as a fourth argument.
    allocator: Callable[..., tuple[Any, ...] | None]
    #: As `Framework.modes`, for the segments that have a CUDA tensor, native or not.
    modes: Sequence[tuple[Any, ...]]


class Overrides(NamedTuple):
    """How a subclass of the tensor type takes over the framework's C functions, in Python."""

    #: The attribute of an argument that such a function calls in place of its own work.
    hook: str
    #: Only the hook of a class with this attribute is inlined. It marks one that wraps plain
    #: tensors. The others hand the call back to the framework, which is a graph break anyway.
    marker: str
    #: A C function that tells whether hooks are called at present.
    is_enabled: Callable[[], bool]


class Framework(NamedTuple):
    """One tensor library."""

    #: The top-level package. Python operator methods defined in it are trusted to match `rows`.
    name: str
    #: Exact types. Subclasses are not tensors to the engine. Other than NumPy's, they are read
    #: through `__dlpack_c_exchange_api__`.
    tensor_types: Sequence[type]
    #: Keyed by identity: functions, method descriptors, attribute descriptors (called with the
    #: object alone), the getters of properties, and the functions of `operator` for operators
    #: (`operator.add`, `iadd`, `neg`, `lt`, `getitem`, `setitem`, `abs`, ...).
    rows: Sequence[tuple[Any, OpSpec]]
    #: Immutable values such as dtypes and devices. They are guarded by identity or equality, and
    #: their C attributes, comparisons and text are constants.
    value_types: Sequence[type] = ()
    #: Gives the spec of a callable of one of those types that is not among the `rows`, or None. The
    #: engine keeps both for good.
    discover: Callable[[Any], OpSpec | None] | None = None
    #: Objects such as random generators, passed to calls by reference and never looked into.
    handle_types: Sequence[type] = ()
    #: C subclasses of tuple or list that `type(items)` rebuilds, such as `torch.Size`.
    sequence_types: Sequence[type] = ()
    #: Calls `(function, *args)` whose results are guarded by every segment that uses the
    #: framework. They run on each call, so they are few and written in C.
    modes: Sequence[tuple[Any, ...]] = ()
    #: As `modes`, for the segments that have a tensor which needs a gradient, which has two or more
    #: axes, or which is made from no other. `specialize` may ask them; `permission` may not.
    gradient_modes: Sequence[tuple[Any, ...]] = ()
    matrix_modes: Sequence[tuple[Any, ...]] = ()
    constructor_modes: Sequence[tuple[Any, ...]] = ()
    #: Asked while recording: "native" if the present modes allow generated code, "autocast" if
    #: they do with the casts below, "framework" if only the framework's own kernels are right (a
    #: profiler), "cuda" if that holds for all but CUDA tensors, or else the reason why every tensor
    #: call must run in Python (a dispatch mode). The answer must follow from `modes`.
    permission: Callable[[], str] = lambda: "native"
    #: Under "autocast", this maps an `OpSpec.lower` to what replaces it. It may ask the calls in
    #: `autocast_modes`, which only such segments guard.
    autocast_lowering: Callable[[Callable[..., Any]], Callable[..., Any]] | None = None
    autocast_modes: Sequence[tuple[Any, ...]] = ()
    #: The gradient flag as `(C attribute or method descriptor, value when gradients are needed)`.
    gradient_flag: tuple[Any, bool] | None = None
    #: `(C attribute or method descriptor, required value)`, checked before a tensor is read.
    readable_if: Sequence[tuple[Any, bool]] = ()
    #: As `readable_if`, checked before native code writes a tensor that it did not make.
    writable_if: Sequence[tuple[Any, bool]] = ()
    #: A C function that tells whether the present mode lifts `writable_if`.
    writes_any: Callable[[], bool] = bool
    #: The C attribute descriptor of the dtype, and then the dtypes that are bytes as DLPack says.
    #: A tensor of any other that it calls a byte is not read.
    byte_types: tuple[Any, ...] | None = None
    #: `allocator(dtype, shape, strides)` returns a call `(function, *args)` that makes such an
    #: uninitialised CPU tensor, or None if it cannot. NumPy's arrays are made in C++.
    allocator: Callable[..., tuple[Any, ...] | None] | None = None
    #: The C function of such calls `(function, shape, strides, dtype)`, if it serves any layout of
    #: under `MIN_BLOCK_BYTES`. The engine then makes the call for new sizes itself.
    strided_allocator: Callable[..., Any] | None = None
    #: Takes a tuple of tensors that native code wrote, and advances their version counters.
    bump_versions: Callable[[tuple[Any, ...]], object] | None = None
    #: `complex_lowering(function, lower)` returns what replaces an `OpSpec.lower`, or its absence,
    #: in a call that takes or gives complex numbers. Without one, the framework makes the call.
    complex_lowering: Callable[[Any, Any], Callable[..., Any] | None] | None = None
    #: The getter and setter of gradient recording, for `training=False`.
    grad_mode: tuple[Callable[[], bool], Callable[[bool], object]] | None = None
    float_errors: FloatErrors | None = None
    #: Without this, every call that records a gradient is left to the framework.
    autograd: Autograd | None = None
    #: Needed if the framework has CUDA tensors.
    cuda: Cuda | None = None
    overrides: Overrides | None = None


class Extension(NamedTuple):
    """A module that works on a framework's tensors, and is imported apart from it."""

    #: Both are as in `Framework`.
    rows: Sequence[tuple[Any, OpSpec]]
    handle_types: Sequence[type] = ()
