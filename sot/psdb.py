"""Tools for debugging translation, to be called from inside translated code.

The engine knows several of these by identity. Their bodies are what happens in plain Python.
"""

import builtins
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from sot import _core

__all__ = [
    "assert_true",
    "breakgraph",
    "breakpoint",
    "check_no_breakgraph",
    "check_no_fallback",
    "fallback",
    "in_sot",
    "print",
]

_F = TypeVar("_F", bound=Callable[..., Any])

#: Breaks the graph and enters the debugger. A wrapper would stop in its own frame.
breakpoint = builtins.breakpoint  # noqa: A001


def assert_true(input: object) -> None:  # noqa: A002
    """Raise AssertionError unless `input` is true, even under `python -O`."""
    if not input:
        raise AssertionError("psdb.assert_true was given a false value")


def print(*args: object, **kwargs: Any) -> None:  # noqa: A001
    """Print without a graph break: after `[SOT]` from a program, after `[Dygraph]` from Python."""
    builtins.print("[Dygraph]", *args, **kwargs)


def _print_translated(*args: object, **kwargs: Any) -> None:
    builtins.print("[SOT]", *args, **kwargs)


def breakgraph() -> None:
    """Break the graph here."""


def fallback(recursive: bool = False) -> None:
    """Leave the rest of the calling function to CPython, with all that it calls."""


def in_sot() -> bool:
    """Tell whether the caller is being translated."""
    return False


def _code(fn: Any, decorator: str) -> CodeType:
    # A decorator's wrapper is shared by all the functions that it is put on.
    function = inspect.unwrap(getattr(fn, "__func__", fn))
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function):
        kind = type(function).__name__
        raise TypeError(f"psdb.{decorator} needs a Python function or method, not {kind!r}")
    return function.__code__


def check_no_breakgraph(fn: _F) -> _F:
    """Make a graph break in `fn`, or in what it calls, raise `GraphBreakError`."""
    _core.forbid_breaks(_code(fn, "check_no_breakgraph"))
    return fn


def check_no_fallback(fn: _F) -> _F:
    """Make a fallback in `fn`, or in what it calls, raise `GraphBreakError`."""
    _core.forbid_fallbacks(_code(fn, "check_no_fallback"))
    return fn
