"""Declared shapes and dtypes of arguments."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

#: Checks a call, and lists its tensors with their changing axes.
Checker = Callable[..., list[tuple[Any, int]]]


def _dtype_name(dtype: object) -> str:
    """Give one name to a string and to the dtypes of all three frameworks."""
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2].lower()


class InputSpec:
    """The shape and dtype that an argument must have.

    A size of None (or -1) may change from call to call; a dtype of None allows any.
    """

    __module__ = "sot"

    def __init__(self, shape: Sequence[int | None], dtype: object = None) -> None:
        if not isinstance(shape, (list, tuple)) or not all(
            size is None or (type(size) is int and size >= -1) for size in shape
        ):
            raise TypeError(f"an InputSpec's shape is a list of sizes and None, not {shape!r}")
        self.shape = tuple(None if size == -1 else size for size in shape)
        self.dtype = None if dtype is None else _dtype_name(dtype)

    def __repr__(self) -> str:
        return f"InputSpec({list(self.shape)}, {self.dtype!r})"

    def _accepts(self, value: Any) -> bool:
        shape = getattr(value, "shape", None)
        return (
            shape is not None
            and len(shape) == len(self.shape)
            and all(want in {None, got} for want, got in zip(self.shape, shape, strict=True))
            and self.dtype in {None, _dtype_name(getattr(value, "dtype", None))}
        )


def _describe(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return repr(InputSpec(list(value.shape), value.dtype))
    return f"a value of type {type(value).__name__}"


def _parameter_names(target: Callable[..., Any]) -> list[str] | None:
    """List the parameters that specs stand for; None if there may be any number."""
    try:
        parameters = inspect.signature(getattr(target, "forward", target)).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return None
    return [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]


def make_checker(
    target: Callable[..., Any], specs: Sequence[InputSpec | None], offset: int
) -> Checker:
    """Return the checker of calls that have `offset` arguments before those of `target`."""
    names = _parameter_names(target)
    # On a method that is still a function, the specs begin after the instance.
    skipped = 1 if names and names[0] in {"self", "cls"} and len(specs) < len(names) else 0
    if names is not None and len(specs) > len(names):
        raise ValueError(f"input_spec has {len(specs)} entries for {len(names)} parameter(s)")
    entries = [
        (
            position + offset,
            names[position] if names else str(position),
            spec,
            sum(1 << axis for axis, size in enumerate(spec.shape) if size is None),
        )
        for position, spec in enumerate(specs, skipped)
        if spec is not None
    ]

    def check(*args: Any, **kwargs: Any) -> list[tuple[Any, int]]:
        changing = []
        for position, name, spec, axes in entries:
            if position >= len(args) and name not in kwargs:
                continue
            value = args[position] if position < len(args) else kwargs[name]
            if not spec._accepts(value):
                raise ValueError(f"argument '{name}' must match {spec}, but is {_describe(value)}")
            changing.append((value, axes))
        return changing

    return check
