"""One adapter and op table for each framework, loaded once the user has imported it."""

import importlib
import re
import sys
import warnings

from sot import _core, _locks
from sot._errors import is_interruption

#: Libraries that work on NumPy's arrays, each with the module that has its specs.
_ON_NUMPY = {"numpy.random": "numpy.draws", "scipy.fft": "numpy.scipy_fft"}
_waiting = ["numpy", "torch", "paddle", *_ON_NUMPY]

#: The oldest releases that the adapters are for.
OLDEST = {"numpy": (2, 0), "torch": (2, 11), "paddle": (3, 3)}


def is_importing(name: str) -> bool:
    """Tell whether a module's import has begun and not ended."""
    return bool(getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False))


def _is_too_old(name: str) -> bool:
    version = str(getattr(sys.modules.get(name), "__version__", ""))
    # A build of Paddle from its sources calls itself 0.0.0.
    return (0, 0) < tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST[name]


def import_lazy_modules() -> None:
    """Import what NumPy would on first use, since that would break a function's first recording."""
    if sys.modules.get("numpy") and not is_importing("numpy"):
        importlib.import_module("numpy.random")


def register(name: str) -> None:
    """Tell the engine of a framework that has been imported, unless it knows."""
    with _locks.frameworks:
        if name not in _waiting:
            return
        _waiting.remove(name)
        if _is_too_old("numpy" if name in _ON_NUMPY else name):
            if name in OLDEST:
                needed, found = ".".join(map(str, OLDEST[name])), sys.modules[name].__version__
                message = f"sot needs {name} {needed} or later; calls of {name} {found} run eagerly"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
            return
        try:
            adapter = importlib.import_module(f"{__name__}.{_ON_NUMPY.get(name, name)}")
            if name in _ON_NUMPY:
                _core.extend_framework("numpy", adapter.describe())
            else:
                _core.register_framework(adapter.describe())
        except Exception as error:  # The user's program must still run.
            if is_interruption(error):
                _waiting.append(name)
                raise
            message = f"sot cannot translate this version of {name}, which runs as it is"
            warnings.warn(f"{message}: {error!r}", RuntimeWarning, stacklevel=3)


def register_imported() -> bool:
    """Tell the engine of newly imported frameworks. False if one is still being imported."""
    with _locks.frameworks:
        present = [name for name in _waiting if sys.modules.get(name)]
        ready = [name for name in present if not is_importing(name)]
        for name in ready:
            register(name)
        return len(ready) == len(present)
