"""One adapter and op table for each framework, loaded once the user has imported it."""

import importlib
import sys
import warnings

from sot import _core, _locks
from sot._errors import is_interruption

#: Libraries that work on NumPy's arrays, each with the module that has its specs.
_ON_NUMPY = {"scipy.fft": "numpy.scipy_fft"}
_waiting = ["numpy", "torch", "paddle", *_ON_NUMPY]


def is_importing(name: str) -> bool:
    """Tell whether a module's import has begun and not ended."""
    return bool(getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False))


def register(name: str) -> None:
    """Tell the engine of a framework that has been imported, unless it knows."""
    with _locks.frameworks:
        if name not in _waiting:
            return
        _waiting.remove(name)
        try:
            adapter = importlib.import_module(f"{__name__}.{_ON_NUMPY.get(name, name)}")
            if name in _ON_NUMPY:
                _core.extend_framework("numpy", adapter.rows())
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
