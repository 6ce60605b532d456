"""All options, in one table. `config` overrides the environment, which overrides the default."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from sot import _core, _locks, _parsers


class Option(NamedTuple):
    """A row of the table."""

    name: str
    variable: str
    parse: Callable[[object], Any]
    default: Any
    #: Called by `refresh` with each new value, for an option that is not simply read with `get`.
    apply: Callable[[Any], object] | None = None


def _export_programs(folder: str) -> None:
    from sot._program.script import export_to

    export_to(folder)


def cache_folder(chosen: str | None) -> str:
    """Return the kernel cache's folder for a value of `cache_dir`. Empty means no cache."""
    if chosen is not None:
        return chosen
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(base, "sot", "kernels") if os.path.isabs(base) else ""


def _set_cache_dir(folder: str | None) -> None:
    _core.set_cache_folder(os.fsencode(cache_folder(folder)))


def _update_reports(_: object) -> None:
    from sot._reports import switches

    switches.update()


_ISAS = _parsers.choice("avx512", "avx2", "baseline")

_TABLE = [
    Option("enable", "SOT_ENABLE", _parsers.flag, False),
    Option("disable", "SOT_DISABLE", _parsers.flag, False, _core.set_disabled),
    Option("cuda_to_cpu", "SOT_CUDA_TO_CPU", _parsers.flag, False),
    Option(
        "convert_fp64_to_fp32",
        "SOT_CONVERT_FP64_TO_FP32",
        _parsers.flag,
        False,
        _core.set_narrows_floats,
    ),
    Option(
        "allow_dynamic_shape",
        "SOT_ALLOW_DYNAMIC_SHAPE",
        _parsers.flag,
        True,
        _core.set_allow_dynamic_shape,
    ),
    Option("min_graph_size", "MIN_GRAPH_SIZE", _parsers.count, 0, _core.set_min_graph_size),
    Option("strict_mode", "STRICT_MODE", _parsers.flag, False, _core.set_strict_mode),
    Option("translate_all", "SOT_TRANSLATE_ALL", _parsers.flag, False, _core.set_translate_all),
    Option("verify", "SOT_VERIFY", _parsers.flag, False, _core.set_verify),
    Option("cache_dir", "SOT_CACHE_DIR", _parsers.path, None, _set_cache_dir),
    Option("max_isa", "SOT_MAX_ISA", _ISAS, "avx512", _core.limit_isa),
    Option("log_level", "SOT_LOG_LEVEL", _parsers.count, 0, _core.set_log_level),
    Option("collect_info", "SOT_COLLECT_INFO", _parsers.reports, frozenset(), _update_reports),
    Option("serialize_info", "SOT_SERIALIZE_INFO", _parsers.flag, False, _update_reports),
    Option("step_profiler", "ENABLE_SOT_STEP_PROFILER", _parsers.steps, range(0), _update_reports),
    Option("report", "SOT_REPORT", _parsers.path, "", _update_reports),
    Option("export", "SOT_EXPORT", _parsers.path, "", _export_programs),
]
_OPTIONS = {option.name: option for option in _TABLE}

#: The `config` blocks that are open, innermost last.
_blocks: list[config] = []
#: What is in effect. The engine starts with the defaults, but with no cache folder.
_applied = {option.name: option.default for option in _TABLE if option.name != "cache_dir"}


def _parse(option: Option, label: str, value: object) -> Any:
    try:
        return option.parse(value)
    except _parsers.ExpectedError as expected:
        raise ValueError(f"{label} must be {expected}, not {value!r}") from None


def get(name: str) -> Any:
    """Return an option's present value. A malformed SOT_ variable raises ValueError."""
    for block in _blocks[::-1]:
        if name in block._values:
            return block._values[name]
    return _from_environment(_OPTIONS[name])


def layers(name: str) -> list[Any]:
    """List an option's present value, and those that the ends of `config` blocks will restore."""
    values = [block._values[name] for block in _blocks if name in block._values]
    with contextlib.suppress(ValueError):
        values.append(_from_environment(_OPTIONS[name]))
    return values


def _from_environment(option: Option) -> Any:
    text = os.environ.get(option.variable)
    if text is None or (not text.strip() and option.parse is not _parsers.path):
        return option.default
    try:
        return _parse(option, option.variable, text)
    except ValueError:
        # A name such as STRICT_MODE may belong to other software, with values of its own.
        if "SOT_" in option.variable:
            raise
        return option.default


def check() -> None:
    """Raise ValueError if one of sot's own variables is malformed."""
    for name in _OPTIONS:
        get(name)


def refresh() -> None:
    """Check all options, and put into effect those that have changed.

    Whatever starts translation calls this first.
    """
    with _locks.config:
        for option, value in [(option, get(option.name)) for option in _TABLE]:
            if option.apply and value != _applied.get(option.name, NotImplemented):
                option.apply(value)
                _applied[option.name] = value


def _find(keyword: str) -> Option:
    for option in _TABLE:
        if keyword.lower() in {option.name, option.variable.lower()}:
            return option
    raise TypeError(f"unknown option {keyword!r}; choose from {', '.join(_OPTIONS)}")


class config(contextlib.ContextDecorator):  # noqa: N801 - it is used like a function.
    """Set options for the whole process until the `with` block ends.

    A keyword is an option's name or its environment variable. None stands for the default.
    """

    __module__ = "sot"

    def __init__(self, **options: object) -> None:
        self._values = {}
        for keyword, value in options.items():
            option = _find(keyword)
            parsed = option.default if value is None else _parse(option, keyword, value)
            self._values[option.name] = parsed

    def _take_effect(self) -> None:
        refresh()
        if self._values.keys() & {"enable", "disable", "cuda_to_cpu"}:
            from sot import _switch

            _switch.follow_options()

    def __enter__(self) -> None:
        with _locks.config:
            _blocks.append(self)
        try:
            self._take_effect()
            if "max_isa" in self._values and not _core.limit_isa(get("max_isa")):
                raise ValueError("max_isa cannot change once a kernel has been compiled")
        except BaseException:
            with contextlib.suppress(ValueError):
                self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        with _locks.config:
            # Blocks of different threads need not end in order.
            del _blocks[-1 - _blocks[::-1].index(self)]
        self._take_effect()
