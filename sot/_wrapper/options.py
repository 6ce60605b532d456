"""The options of one wrapper, and the cache that they call for."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from sot import _config, _core
from sot._input_spec import InputSpec


class Options(NamedTuple):
    """The options of `symbolic_translate`, once checked."""

    training: bool = True
    backend: str | Callable[[Any], Callable[..., Any]] = "native"
    strict: bool = False
    input_spec: tuple[InputSpec | None, ...] | None = None

    def on_top_of(self, inner: Options) -> Options:
        """Combine these with the options of the wrapper that they are applied to."""
        return Options(
            self.training and inner.training,
            inner.backend if self.backend == "native" else self.backend,
            self.strict or inner.strict,
            inner.input_spec if self.input_spec is None else self.input_spec,
        )

    def plain_specs(self) -> tuple[tuple[Any, ...] | None, ...] | None:
        """Return `input_spec` as tuples."""
        if self.input_spec is None:
            return None
        return tuple(None if s is None else (s.shape, s.dtype) for s in self.input_spec)

    def key(self) -> Hashable:
        """Return what wrappers that share a cache agree on. `sot.config` shapes recordings too."""
        # A cache keeps its backend alive, so the address stands for it.
        backend = self.backend if isinstance(self.backend, str) else id(self.backend)
        return self.training, backend, self.strict, self.plain_specs(), *_config.in_effect.values()

    def new_cache(self, family: int = 0, forward: object = None) -> _core.Cache:
        """Make an empty cache. `opcode/replay/translation.h` describes the arguments."""
        driver = None
        if callable(self.backend):
            from sot._program.backend import Driver

            driver = Driver(self.backend)
        native = self.backend == "native"
        return _core.Cache(self.training, native, self.strict, family, driver, forward)
