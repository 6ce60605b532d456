"""Has another thread or a signal handler act at a chosen moment of a call, translated or not.

The moment is a call of `np.median`. That is one step of a segment, and is written in Python, so the
action can be put inside it.
"""

import importlib
import signal
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

Action = Callable[[], object]

_numpy_internals: Any = importlib.import_module("numpy.lib._function_base_impl")
_reduce = _numpy_internals._ureduce


def in_thread(action: Action) -> None:
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def in_signal_handler(action: Action) -> None:
    previous = signal.signal(signal.SIGUSR1, lambda *_: action())
    try:
        signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def schedule(action: Action, run: Callable[[Action], None], mark: float | None = None) -> None:
    """Act once, within the next `np.median` of an array that begins with `mark`, or of any."""

    def reduce(array: Any, *args: Any, **kwargs: Any) -> Any:
        if mark is None or array.flat[0] == mark:
            cancel()
            run(action)
        return _reduce(array, *args, **kwargs)

    reduce.action = action  # type: ignore[attr-defined]
    _numpy_internals._ureduce = reduce


def cancel() -> Action | None:
    """Return the action that was still to come, if any."""
    action = getattr(_numpy_internals._ureduce, "action", None)
    _numpy_internals._ureduce = _reduce
    return action


class Earlier:
    """Runs the scheduled action ahead of its time, after some instructions of generated code."""

    def __init__(self, instructions: int) -> None:
        self._left = instructions
        self.acted = False

    def _trace(self, frame: types.FrameType, event: str, _: object) -> Any:
        if not frame.f_code.co_filename.startswith(("<generated>", "<prelude>")):
            return None
        frame.f_trace_opcodes = True
        self._left -= event == "opcode"
        if self._left < 0 and (action := cancel()):
            self.acted = True
            action()
        return self._trace

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def traced(*args: Any) -> Any:
            # Python 3.12 gives events for instructions only if some frame has asked beforehand.
            sys._getframe().f_trace_opcodes = True
            sys.settrace(self._trace)
            try:
                return function(*args)
            finally:
                sys.settrace(None)

        return traced
