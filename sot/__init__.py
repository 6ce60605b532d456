"""A JIT for NumPy, Paddle and PyTorch code that behaves like eager execution."""

from sot import _loader  # noqa: F401 - must come first: it explains a missing engine.

# isort: split
from sot import psdb
from sot._config import config
from sot._errors import GraphBreakError
from sot._explain import explain, stats
from sot._input_spec import InputSpec
from sot._on_demand import profile
from sot._program.memory import analysis_io, get_memory
from sot._switch import disable, enable
from sot._version import __version__
from sot.translate import is_translated, original, skip, symbolic_translate

__all__ = [
    "GraphBreakError",
    "InputSpec",
    "__version__",
    "analysis_io",
    "config",
    "disable",
    "enable",
    "explain",
    "get_memory",
    "is_translated",
    "original",
    "profile",
    "psdb",
    "skip",
    "stats",
    "symbolic_translate",
]
