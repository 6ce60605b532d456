"""Checks a table's specs, and expressions over them, against the framework itself.

A sample is Python source over the names in a `Library`'s `inputs`, each of which makes a fresh
tensor on every call.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import sot
from sot._core import Dim, GraphDraft, Unsupported
from sot._frameworks.lowering.declining import diagnose
from sot._frameworks.specs import Framework, Kind, OpSpec

SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1.5, 3.0, -7.0, 1e-30, 90.0]

#: Results may differ by rounding alone: a few units in the last place of the largest term.
TOLERANCE = {"float32": 1e-5, "float64": 1e-13}

_NATIVE_DTYPE = re.compile(r"bool|u?int\d+|b?float(16|32|64)")

Maker = Callable[[np.random.Generator], Any]


@dataclasses.dataclass(frozen=True)
class Library:
    """How the checks make and look at one framework's tensors."""

    framework: Framework
    scope: Mapping[str, Any]
    inputs: Mapping[str, Maker]
    from_numpy: Callable[[np.ndarray], Any]
    to_numpy: Callable[[Any], np.ndarray]
    copy: Callable[[Any], Any]
    strides: Callable[[Any], tuple[int, ...]]
    address: Callable[[Any], int]
    seed: Callable[[], object]
    #: Draws a number from each random stream that samples use.
    draw: Callable[[], object]

    def is_tensor(self, value: Any) -> bool:
        return type(value) in self.framework.tensor_types

    def tensors(self, value: Any) -> Iterator[Any]:
        if self.is_tensor(value):
            yield value
        elif isinstance(value, tuple | list):
            for item in value:
                yield from self.tensors(item)

    def keep(self, result: Any) -> list[Any]:
        """The framework remakes the views that escape, so only a copy shows what was lowered."""
        parts = result if isinstance(result, tuple | list) else [result]
        return [self.copy(part) for part in parts if part is not None and type(part) is not int]

    def layout(self, tensor: Any) -> tuple[Any, ...]:
        shape = tuple(tensor.shape)
        steps = zip(shape, self.strides(tensor), strict=True)
        strides = [step for size, step in steps if size > 1 and all(shape)]
        return type(tensor), str(tensor.dtype), shape, strides

    def make(self, names: list[str], seed: int) -> list[Any]:
        rng = np.random.default_rng(seed)
        made = [self.inputs[name](rng) for name in names]
        return [self.from_numpy(a) if isinstance(a, np.ndarray) else a for a in made]

    def function(
        self, source: str, /, *first: str, **scope: Any
    ) -> tuple[Callable[..., Any], list[str]]:
        """Return a function that evaluates `source`, and the inputs that it takes after `first`."""
        names = [name for name in compile(source, "", "eval").co_names if name in self.inputs]
        return eval(
            f"lambda {', '.join([*first, *names])}: ({source})", {**self.scope, **scope}
        ), names


def normal(*shape: int, dtype: str = "float32") -> Maker:
    return lambda rng: np.asarray(rng.standard_normal(shape), dtype)


def uniform(*shape: int, low: float = 0.1, high: float = 0.9, dtype: str = "float32") -> Maker:
    return lambda rng: np.asarray(rng.uniform(low, high, shape), dtype)


def integers(*shape: int, low: int = 0, high: int = 3, dtype: str = "int64") -> Maker:
    return lambda rng: np.asarray(rng.integers(low, high, shape), dtype)


def fixed(values: Any, dtype: str) -> Maker:
    return lambda rng: np.array(values, dtype)


def common_inputs() -> dict[str, Maker]:
    """Return the inputs that the samples of every framework use."""
    count = len(SPECIALS)
    return {
        **dict.fromkeys(("x", "y", "z"), normal(3, 4)),
        **dict.fromkeys(("p", "q"), uniform(3, 4)),
        **dict.fromkeys(("u", "v"), normal(4)),
        **dict.fromkeys(("i", "j"), integers(3, 4, low=1, high=9)),
        **dict.fromkeys(("mask", "flags"), integers(3, 4, high=2, dtype="bool")),
        "above": uniform(3, 4, low=1.1, high=3),
        "v3": normal(3),
        "scales": uniform(4),
        "w": normal(4, 4),
        "spd": lambda rng: np.asarray(4 * np.eye(4) + rng.uniform(0, 0.5), "float32"),
        "cube": normal(2, 4, 4),
        "image": normal(2, 4, 4, 4),
        "volume": normal(1, 4, 4, 4, 4),
        "kernel1": normal(4, 4, 2),
        "kernel2": normal(4, 4, 2, 2),
        "kernel3": normal(4, 4, 2, 2, 2),
        "grid": uniform(2, 3, 3, 2),
        "theta": normal(2, 2, 3),
        "index": lambda rng: rng.permutation(3),
        "indices": lambda rng: rng.permuted(np.tile(np.arange(4), (3, 1)), axis=1),
        "wide": normal(3, 4, dtype="float64"),
        "many": normal(16, 64),
        "more": normal(16, 64),
        "one": uniform(),
        "wide0": uniform(dtype="float64"),
        "c": lambda rng: np.asarray(normal(3, 4)(rng) + 1j, "complex64"),
        "i8": fixed([-128, -127, -7, -1, 0, 1, 7, 127], "int8"),
        "d8": fixed([3, -1, 2, -5, 7, -2, -7, 127], "int8"),
        "u8": fixed([0, 1, 2, 7, 100, 128, 200, 255], "uint8"),
        "i32": fixed([-(2**31), -70000, -7, -1, 0, 1, 7, 2**31 - 1], "int32"),
        "i64": fixed([-(2**63) + 1, -(2**53) - 1, -7, -1, 0, 1, 2**24 + 1, 2**63 - 1], "int64"),
        "d64": fixed([3, -1, 2, -5, 7, -2, -7, 127], "int64"),
        # Together these two hold every pair of special values.
        "odd": fixed(np.repeat(SPECIALS, count).reshape(count, count), "float32"),
        "other": fixed(np.tile(SPECIALS, (count, 1)), "float32"),
    }


def by_name(samples: Mapping[str, str]) -> dict[str, str]:
    """Invert a table from arguments to the names of the callables that take them."""
    return {name: arguments for arguments, names in samples.items() for name in names.split()}


def lines(text: str) -> list[str]:
    """Split expressions that are separated by semicolons or by line ends."""
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


INDEXING = lines("""
    x[-1] * 2; x[1, -2]; x[..., None, 1] * 2; x[-9:9, 1::2] * 2; cube[None, ..., :-1]
    x[index]; x[index - 3]; cube[:, indices]; x[index, index]; cube[:, index[:, None], indices]
    x.__setitem__((slice(1, None), 2), 7); x.__setitem__(0, v * 2); x.__setitem__(mask, 0.5)
    x.__setitem__((..., slice(None, None, 2)), y[0, :2])
    x[[2, -1, 0]]; cube[:, [3, 1]] * 2; x.__setitem__(0, x[-1]); x.__setitem__((..., 3), x[..., 1])
    x.__setitem__(slice(1, None), x[1:])
""")


def label(function: Any) -> str:
    """Return `owner.name`, where the owner is a class or a module."""
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    owner = owner or str(getattr(function, "__module__", "")).rpartition(".")[2]
    return f"{owner}.{function.__name__}"


def _sharing(library: Library, tensors: list[Any]) -> list[list[int]]:
    """Return, for each pair, whether they are one object (2), overlap (1) or are disjoint (0)."""
    spans = []
    for tensor in tensors:
        start = library.address(tensor)
        item = tensor.element_size() if hasattr(tensor, "element_size") else tensor.itemsize
        steps = zip(tensor.shape, library.strides(tensor), strict=True)
        reach = [(size - 1) * step * item for size, step in steps]
        low, high = sum(min(r, 0) for r in reach), sum(max(r, 0) for r in reach) + item
        spans.append((start + low, start + high) if start and all(tensor.shape) else None)

    def relation(a: int, b: int) -> int:
        if not (spans[a] and spans[b]):
            return 0
        overlap = spans[a][0] < spans[b][1] and spans[b][0] < spans[a][1]
        return 2 if tensors[a] is tensors[b] else int(overlap)

    return [[relation(a, b) for b in range(a)] for a in range(len(tensors))]


def _assert_same_numbers(actual: np.ndarray, expected: np.ndarray) -> None:
    tolerance = TOLERANCE.get(expected.real.dtype.name)
    if tolerance is None:
        np.testing.assert_array_equal(actual, expected)
        return
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def _assert_same(library: Library, actual: Any, expected: Any, values: bool) -> None:
    assert type(actual) is type(expected)
    if library.is_tensor(expected):
        assert library.layout(actual) == library.layout(expected)
        if values:
            _assert_same_numbers(library.to_numpy(actual), library.to_numpy(expected))
    elif isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            _assert_same(library, *pair, values)
    elif values:
        assert repr(actual) == repr(expected)


def _observe(library: Library, function: Callable[..., Any], inputs: list[Any]) -> Any:
    library.seed()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        result = function(*inputs)
    warned = [str(w.message) for w in caught if w.category is RuntimeWarning]
    sharing = _sharing(library, list(library.tensors([result, inputs])))
    return result, inputs, (library.draw(), sharing, warned)


def assert_same_call(
    library: Library,
    translated: Callable[..., Any],
    function: Callable[..., Any],
    make_inputs: Callable[[], list[Any]],
    values: bool = True,
) -> None:
    """Compare one call's results, arguments, aliasing, warnings and random streams."""
    expected = _observe(library, function, make_inputs())
    actual = _observe(library, translated, make_inputs())
    _assert_same(library, actual[0], expected[0], values)
    _assert_same(library, actual[1], expected[1], True)
    assert actual[2] == expected[2]


def check_translation(
    library: Library, source: str, values: bool = True, breaks: int = 0, **scope: Any
) -> Any:
    """Compare three translated calls with eager ones, and return the statistics."""
    function, names = library.function(source, **scope)
    translated = sot.symbolic_translate(function)
    for seed in range(3):
        make_inputs = functools.partial(library.make, names, seed)
        assert_same_call(library, translated, function, make_inputs, values)
    stats = sot.stats(translated)
    assert (stats.graph_breaks, stats.fallbacks) == (breaks, 0), str(sot.explain(translated))
    return stats


def _with_copies(source: str) -> str:
    return f"(result := ({source})), keep(result)"


def check_native(library: Library, source: str, values: bool = True, **scope: Any) -> None:
    """As `check_translation`, and every tensor call must have been lowered."""
    stats = check_translation(library, _with_copies(source), values, keep=library.keep, **scope)
    assert stats.native_ops == stats.ops > 0


def check_changing(library: Library, source: str) -> None:
    """Vary the rows `n` of a matrix `a`, and a float `rate`. The later ones need no translation."""
    function = eval(f"lambda a, rate: (n := a.shape[0], ({source}))[1]", dict(library.scope))
    translated = sot.symbolic_translate(function)

    def call(rows: int) -> None:
        data = normal(rows, 4)(np.random.default_rng(rows))
        assert_same_call(
            library, translated, function, lambda: [library.from_numpy(data.copy()), 0.9**rows]
        )

    for rows in (6, 6, 8, 8, 10):
        call(rows)
    translations = sot.stats(translated).translations
    for rows in (12, 18, 34):
        call(rows)
    stats = sot.stats(translated)
    assert (stats.translations, stats.graph_breaks, stats.fallbacks) == (translations, 0, 0)
    assert stats.native_ops > 0
    for rows in (7, 5, 3, 2):
        call(rows)


def check_sweep(library: Library, source: str, numbers: Sequence[Any]) -> None:
    """Give `k` each of `numbers`. The first two make it a symbol, which native code then takes."""
    function, names = library.function(_with_copies(source), "k", keep=library.keep)
    translated = sot.symbolic_translate(function)

    def catching(call: Callable[..., Any]) -> Callable[..., Any]:
        def outcome(*inputs: Any) -> Any:
            try:
                return call(*inputs)
            except (ArithmeticError, IndexError, RuntimeError, ValueError) as error:
                return type(error)

        return outcome

    for seed, k in enumerate([*numbers[:2], *numbers[1:]]):
        make_inputs = functools.partial(library.make, names, seed)
        calls = (functools.partial(catching(call), k) for call in (translated, function))
        assert_same_call(library, *calls, make_inputs)
        assert seed != 2 or sot.stats(translated).native_ops > 0


def _collect(library: Library, arguments: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    collect, names = library.function(f"collect({arguments})", collect=lambda *a, **k: (a, k))
    return collect(*library.make(names, 0))


def check_effects(library: Library, function: Any, spec: OpSpec, arguments: str) -> OpSpec:
    """Check that an eager call does no more than its spec declares. Return the specialized spec."""
    args, kwargs = _collect(library, arguments)
    if spec.specialize is not None:
        spec = spec.specialize(*args, **kwargs)
    assert spec.kind is not Kind.BREAK
    places = {**dict(enumerate(args)), **kwargs}
    before = [
        (place, t, library.layout(t), library.to_numpy(t).copy())
        for place, value in places.items()
        for t in library.tensors(value)
    ]
    library.seed()
    untouched = library.draw()
    library.seed()
    call = function.__get__ if inspect.isdatadescriptor(function) else function
    result = call(*args, **kwargs)
    assert spec.kind is Kind.RANDOM or library.draw() == untouched
    for place, tensor, layout, contents in before:
        assert library.layout(tensor) == layout
        if place not in (*spec.writes, "out"):
            np.testing.assert_array_equal(library.to_numpy(tensor), contents, f"wrote {place}")
    if spec.kind in (Kind.TENSOR, Kind.RANDOM):
        assert _holds_only_tensors(library, result)
    return spec


def _holds_only_tensors(library: Library, value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(_holds_only_tensors(library, item) for item in value)
    return value is None or library.is_tensor(value)


class _Changing(NamedTuple):
    """A number that reaches the lowering as a symbol."""

    value: int | float


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: _mapped(change, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_mapped(change, item) for item in value)
    return change(value)


def _describe(tensor: Any) -> tuple[str, tuple[int, ...]]:
    return str(tensor.dtype).rpartition(".")[2], tuple(tensor.shape)


def _lower(library: Library, lower: Any, call: tuple[Any, Any], result: Any) -> str | None:
    """Return the reason why a lowering declines a call, if it does. A fault is raised."""
    draft = GraphDraft([2, 3])

    def present(value: Any) -> Any:
        if isinstance(value, _Changing):
            return draft.size(Dim.symbol(0)) if isinstance(value.value, int) else draft.number()
        if library.is_tensor(value):
            dtype, shape = _describe(value)
            return draft.input(dtype, [Dim.symbol(1) if size == 3 else size for size in shape])
        return value

    args, kwargs = _mapped(present, call)
    try:
        lower(draft.builder([*map(_describe, library.tensors(result))]), *args, **kwargs)
    except Unsupported as refusal:
        return str(refusal)
    except Exception as error:
        reason, is_fault = diagnose(error)
        if is_fault:
            raise
        return reason
    return None


def _converted(library: Library, dtype: str, value: Any) -> Any:
    if not library.is_tensor(value) or "float" not in str(value.dtype):
        return value
    return library.from_numpy(np.array(np.abs(library.to_numpy(value)), dtype))


def _variants(library: Library, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Any]:
    """Yield the call with other tensors, or with an argument dropped, added or of another kind."""
    one, half, pair, truth = (library.from_numpy(np.array(x)) for x in (1, 0.5, [1, 0], True))
    two = _Changing(2)
    kinds = [None, True, 0, 2, -1, 2**70, 0.5, 1e300, math.nan, 1j, two, _Changing(0.5), "mean"]
    kinds += [one, half, pair, truth, [], [1, 0], (0.5, 2.0), [one, one], (two, two), [[1], [0]]]
    yield args[:-1], kwargs
    for dtype in ("bool", "uint8", "int64", "float16"):
        yield _mapped(functools.partial(_converted, library, dtype), (args, kwargs))
    for new in (1, 0.5, two, [1, 0], one, half):
        yield _mapped(lambda x, new=new: new if library.is_tensor(x) else x, (args, kwargs))
    for position, old in enumerate((*args, None)):
        alike = [library.to_numpy(old).tolist()] if library.is_tensor(old) else []
        if type(old) in (tuple, list) and old:
            alike += [[*old[:-1], item] for item in (one, two, 0.5, [1, 0], None)]
        for new in kinds + alike:
            yield (*args[:position], new, *args[position + 1 :]), kwargs
    for key, new in itertools.product(kwargs, kinds):
        yield args, {**kwargs, key: new}


def check_arguments(library: Library, function: Any, general: OpSpec, arguments: str) -> None:
    """Check that a lowering takes the sample, declines unknown arguments, and has no fault."""
    call = function.__get__ if inspect.isdatadescriptor(function) else function
    args, kwargs = _collect(library, arguments)
    spec = general.specialize(*args, **kwargs) if general.specialize else general
    result = call(*args, **kwargs)
    assert _lower(library, spec.lower, (args, kwargs), result) is None

    def fresh(value: Any) -> Any:
        value = value.value if isinstance(value, _Changing) else value
        return library.copy(value) if library.is_tensor(value) and value.ndim else value

    def check_refused(lower: Any, variant: Any) -> None:
        """A lowering may rely on the call having succeeded, and on its recorded result."""
        given, named = _mapped(fresh, variant)
        try:
            if general.specialize and general.specialize(*given, **named).lower is not spec.lower:
                return
            with warnings.catch_warnings(action="error"):
                recorded = call(*given, **named)
        except Exception:
            return
        dtypes = [_describe(x)[0] for x in library.tensors(recorded)]
        if _holds_only_tensors(library, recorded) and all(map(_NATIVE_DTYPE.fullmatch, dtypes)):
            _lower(library, lower, variant, recorded)

    autograd = library.framework.autograd
    for lower in {spec.lower, autograd and autograd.lowering(spec.lower)} - {None}:
        assert _lower(library, lower, (args, {**kwargs, "unknown": None}), result)
        with contextlib.suppress(AttributeError, TypeError):
            assert _lower(library, lower, ((*args, *[object()] * 12), kwargs), result)
        for variant in _variants(library, args, kwargs):
            try:
                _lower(library, lower, variant, result)
            except Exception:
                check_refused(lower, variant)


def check_spec(
    library: Library, function: Any, spec: OpSpec, arguments: str, values: bool = True
) -> None:
    """Check a spec's effects, its translation, and which arguments its lowering takes."""
    lower = check_effects(library, function, spec, arguments).lower
    name = function.__name__
    source = f"({arguments}).{name}" if inspect.isdatadescriptor(function) else f"f({arguments})"
    check = check_translation if lower is None else check_native
    check(library, source, values=values and "empty" not in name, f=function)
    if lower is not None:
        check_arguments(library, function, spec, arguments)
