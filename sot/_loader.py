"""Loads the engine, or says why it cannot be loaded."""

import importlib
import platform
import sys


def _is_main_interpreter() -> bool:
    if sys.version_info >= (3, 12):
        return bool(importlib.import_module("_thread")._is_main_interpreter())
    try:
        interpreters = importlib.import_module("_xxsubinterpreters")
    except ImportError:
        return True
    return bool(interpreters.get_current() == interpreters.get_main())


# The engine's state belongs to the whole process, and loading it elsewhere would deadlock.
if not _is_main_interpreter():
    raise ImportError(
        "sot runs only in the main interpreter, not in a subinterpreter; "
        "under mod_wsgi, set `WSGIApplicationGroup %{GLOBAL}`"
    )

try:
    importlib.import_module("sot._core")
except ModuleNotFoundError as error:
    raise ImportError(
        f"sot's engine has not been built for Python {platform.python_version()}: "
        "run `pip install .` or `tools/dev build` in the source tree"
    ) from error
