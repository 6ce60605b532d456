"""Deep comparison of results: types, structure, dtypes, shapes, gradients and values."""

import itertools
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

FRAMEWORKS = ("torch", "paddle")

# (relative, absolute). A Python float may come from a float32 ``item()``.
TOLERANCES = {
    "bfloat16": (2e-2, 2e-2),
    "float16": (4e-3, 4e-3),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float64": (1e-9, 1e-11),
    "complex128": (1e-9, 1e-11),
}


@dataclass(frozen=True)
class Fact:
    """One observed value: its position, an exact description and any numbers."""

    where: str
    text: str
    numbers: np.ndarray | None = None
    dtype: str = ""


def is_instance(value: object, module: str, name: str) -> bool:
    """Like `isinstance`, without importing the framework."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def tensor_fact(where: str, text: str, tensor: Any) -> Fact:
    """Describe a torch or Paddle tensor."""
    dtype = str(tensor.dtype).rpartition(".")[2]
    data = tensor.detach()
    if is_instance(tensor, "torch", "Tensor"):
        text += f" requires_grad={tensor.requires_grad}"
        data = data.as_subclass(sys.modules["torch"].Tensor).resolve_conj()
        data = data.float() if dtype == "bfloat16" else data
    else:
        text += f" stop_gradient={tensor.stop_gradient}"
    text += f" {dtype}{list(tensor.shape)} is_leaf={tensor.is_leaf}"
    return Fact(where, text, np.array(data.cpu().numpy()), dtype)


def facts(value: Any, where: str) -> Iterator[Fact]:
    """Flatten a value. Types go by name, as each run defines its own classes."""
    kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
    if isinstance(value, np.ndarray | np.generic):
        text = f"{kind} {value.dtype}{list(value.shape)}"
        if value.dtype.kind in "biufc" and not is_instance(value, "numpy.ma", "MaskedArray"):
            yield Fact(where, text, np.array(value), value.dtype.name)
        else:
            yield Fact(where, text)
            yield from facts(value.tolist(), where)
    elif any(is_instance(value, name, "Tensor") for name in FRAMEWORKS):
        yield tensor_fact(where, kind, value)
        if value.is_leaf:
            yield from facts(value.grad, f"{where}.grad")
    elif isinstance(value, float | complex):
        yield Fact(where, kind, np.array(value), "float32")
    elif value is None or isinstance(value, int | str | bytes | range | slice | np.dtype):
        yield Fact(where, f"{kind} {value!r}")
    elif isinstance(value, BaseException):
        yield Fact(where, f"{kind}({str(value)!r})")
        yield from facts(value.__cause__, f"{where}.__cause__")
        yield from facts(value.__context__, f"{where}.__context__")
    elif isinstance(value, Mapping):
        yield Fact(where, f"{kind} with keys {list(value)!r}")
        for key, item in value.items():
            yield from facts(item, f"{where}[{key!r}]")
    elif isinstance(value, list | tuple | deque):
        yield Fact(where, f"{kind} of {len(value)}")
        for index, item in enumerate(value):
            yield from facts(item, f"{where}[{index}]")
    elif isinstance(value, set | frozenset):
        yield Fact(where, f"{kind} {sorted(map(repr, value))}")
    elif is_instance(value, "torch.nn", "Module"):
        yield from facts(value.state_dict(keep_vars=True), f"{where}.state_dict()")
    elif callable(value):
        yield Fact(where, f"{kind} {getattr(value, '__name__', '')}")
    else:
        yield Fact(where, kind)
        yield from facts(vars(value), f"vars({where})")


def agreement(want: np.ndarray, got: np.ndarray, dtype: str) -> np.ndarray:
    """Compare elementwise: floats within tolerance; NaN, inf and integers exactly."""
    if want.dtype.kind == "c":
        return agreement(want.real, got.real, dtype) & agreement(want.imag, got.imag, dtype)
    if want.dtype.kind != "f":
        return np.asarray(want == got)
    rtol, atol = TOLERANCES.get(dtype, TOLERANCES["float64"])
    with np.errstate(all="ignore"):
        return np.asarray(np.isclose(got, want, rtol=rtol, atol=atol, equal_nan=True))


def difference(expected: list[Fact], actual: list[Fact]) -> str | None:
    """Describe the first disagreement, if there is one."""
    for want, got in itertools.zip_longest(expected, actual, fillvalue=Fact("end", "nothing")):
        if (want.where, want.text) != (got.where, got.text):
            return f"{want.where}: expected {want.text:.300}, got {got.text:.300}"
        if want.numbers is None or got.numbers is None:
            continue
        agree = agreement(want.numbers, got.numbers, want.dtype)
        if not agree.all():
            at = int(np.argmin(agree))
            return (
                f"{want.where}: {np.count_nonzero(~agree)} of {agree.size} "
                f"{want.dtype} values differ; at {at} "
                f"expected {want.numbers.flat[at]}, got {got.numbers.flat[at]}"
            )
    return None


def assert_same(actual: Any, expected: Any) -> None:
    """Fail at the first place where two values disagree by more than rounding."""
    __tracebackhide__ = True
    if problem := difference(list(facts(expected, "result")), list(facts(actual, "result"))):
        raise AssertionError(problem)
