"""The exceptions of the public interface, and how others are told apart."""

import functools
import importlib

from sot._events import Event

# The `signal` module turns each answer into an enum member, which is fifty times slower.
_signal = importlib.import_module("_signal")
_SIGNALS = _signal.valid_signals()


class GraphBreakError(RuntimeError):
    """Some code could not be translated, and `strict=True`, STRICT_MODE or `psdb` forbids that."""

    __module__ = "sot"

    #: The break or fallback, as `explain` gives it.
    event: Event


def _code_of(handler: object) -> object:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def is_interruption(error: BaseException) -> bool:
    """Tell whether an exception is Ctrl-C or the like, or came out of a signal handler."""
    if not isinstance(error, Exception):
        return True
    # The `traceback` module would add a tenth to the time of importing sot.
    codes, entry = [], error.__traceback__
    while entry is not None:
        codes.append(entry.tb_frame.f_code)
        entry = entry.tb_next
    handlers = map(_signal.getsignal, _SIGNALS if codes else ())
    return any(_code_of(handler) in codes for handler in handlers if callable(handler))
