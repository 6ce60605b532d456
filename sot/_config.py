"""All options, in one table. `config` overrides the environment, which overrides the default."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from sot import _core, _locks
from sot._parsers import ExpectedError, choice, count, flag, path, reports, steps


class Option(NamedTuple):
    """A row of the table."""

    variable: str
    parse: Callable[[object], Any]
    default: Any
    #: Gives the engine each new value. Other users call `get` or `subscribe`.
    apply: Callable[[Any], object] | None = None


def cache_folder(chosen: str | None) -> str:
    """Return the kernel cache's folder for a value of `cache_dir`. Empty means no cache."""
    if chosen is not None:
        return chosen
    base = os.environ.get("XDG_CACHE_HOME") or path("~/.cache")
    # Importing pathlib would slow `import sot`.
    return f"{base.rstrip('/')}/sot/kernels" if base.startswith("/") else ""


def _set_cache_dir(folder: str | None) -> None:
    _core.set_cache_folder(os.fsencode(cache_folder(folder)))


_TABLE = [
    Option("SOT_ENABLE", flag, False),
    Option("SOT_DISABLE", flag, False, _core.set_disabled),
    Option("SOT_CUDA_KERNELS", flag, False, _core.set_cuda_kernels),
    Option("SOT_CUDA_TO_CPU", flag, False),
    Option("SOT_CONVERT_FP64_TO_FP32", flag, False, _core.set_narrows_floats),
    Option("SOT_ALLOW_DYNAMIC_SHAPE", flag, True, _core.set_allow_dynamic_shape),
    Option("MIN_GRAPH_SIZE", count, 0, _core.set_min_graph_size),
    Option("STRICT_MODE", flag, False, _core.set_strict_mode),
    Option("SOT_TRANSLATE_ALL", flag, False, _core.set_translate_all),
    Option("SOT_RACES", flag, True, _core.set_races),
    Option("SOT_VERIFY", flag, False, _core.set_verify),
    Option("SOT_CACHE_DIR", path, None, _set_cache_dir),
    Option("SOT_MAX_ISA", choice("avx512", "avx2", "baseline"), "avx512", _core.limit_isa),
    Option("SOT_LOG_LEVEL", count, 0, _core.set_log_level),
    Option("SOT_COLLECT_INFO", reports, frozenset()),
    Option("SOT_SERIALIZE_INFO", flag, False),
    Option("ENABLE_SOT_STEP_PROFILER", steps, range(0)),
    Option("SOT_REPORT", path, ""),
    Option("SOT_EXPORT", path, ""),
]
#: By name: what follows `SOT_` in the variable, or all of it, in lower case.
_OPTIONS = {option.variable.rpartition("SOT_")[2].lower(): option for option in _TABLE}

#: The `config` blocks that are open, innermost last.
_blocks: list[config] = []
#: What is in effect. The engine starts with the defaults, but with no cache folder.
in_effect = {name: option.default for name, option in _OPTIONS.items() if name != "cache_dir"}
#: The environment and `in_effect`, as `refresh_if_changed` left them.
_latest: object = None

_subscribers = {name: [option.apply] if option.apply else [] for name, option in _OPTIONS.items()}
_block_subscribers: list[tuple[Callable[[], None], tuple[str, ...]]] = []


def subscribe(callback: Callable[[Any], object], *names: str) -> None:
    """Have `refresh` call a function with each new value of these options."""
    for name in names:
        _subscribers[name].append(callback)


def subscribe_to_blocks(callback: Callable[[], None], *names: str) -> None:
    """Call a function, with no lock held, once a block that sets one of these begins or ends."""
    _block_subscribers.append((callback, names))


def _parse(option: Option, label: str, value: object) -> Any:
    try:
        return option.parse(value)
    except ExpectedError as expected:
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
    if text is None or (not text.strip() and option.parse is not path):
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

    Whatever starts translation calls this first, since the engine reads no option by itself.
    """
    with _locks.config:
        for name, value in [(name, get(name)) for name in _OPTIONS]:
            if _subscribers[name] and value != in_effect.get(name, NotImplemented):
                for callback in _subscribers[name]:
                    callback(value)
                in_effect[name] = value


def refresh_if_changed() -> None:
    """As `refresh`, which takes longer than all the rest of a wrap, but only after a change."""
    global _latest  # noqa: PLW0603
    variables = getattr(os.environ, "_data", os.environ)
    if (variables, in_effect) != _latest:
        seen = dict(variables)
        refresh()
        _latest = seen, dict(in_effect)


def is_disabled_for_good() -> bool:
    """Tell whether SOT_DISABLE is set, and no `config` block says otherwise."""
    return bool(in_effect["disable"]) and all(layers("disable"))


def _find(keyword: str) -> tuple[str, Option]:
    for name, option in _OPTIONS.items():
        if keyword.lower() in {name, option.variable.lower()}:
            return name, option
    raise TypeError(f"unknown option {keyword!r}; choose from {', '.join(_OPTIONS)}")


class config(contextlib.ContextDecorator):  # noqa: N801 - it is used like a function.
    """Set options for the whole process until the `with` block ends.

    A keyword is an option's name or its environment variable. None stands for the default.
    """

    __module__ = "sot"

    def __init__(self, **options: object) -> None:
        self._values = {}
        for keyword, value in options.items():
            name, option = _find(keyword)
            self._values[name] = option.default if value is None else _parse(option, keyword, value)

    def _take_effect(self) -> None:
        refresh()
        for callback, names in _block_subscribers:
            if self._values.keys() & names:
                callback()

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
