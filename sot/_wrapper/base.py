"""What all wrappers have in common: their options, and how they are copied and pickled."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, cast

from sot import _config, _core
from sot._input_spec import InputSpec

#: `symbolic_translate`, which sets this. It lies above, since it knows every kind of wrapper.
translate: Any = None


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


def restore(
    target: Callable[..., Any],
    training: bool,
    backend: Any,
    strict: bool,
    specs: tuple[tuple[Any, ...] | None, ...] | None,
) -> Any:
    """Wrap what a pickle holds. Stored pickles name this as `sot.translate.restore`."""
    input_spec = specs and [spec and InputSpec(*spec) for spec in specs]
    return translate(
        target, training=training, backend=backend, strict=strict, input_spec=input_spec
    )


restore.__module__ = "sot.translate"


def allow_safe_loading() -> None:
    """Let `torch.load` call `restore` under `weights_only`. It runs nothing that it is given."""
    if allow := getattr(sys.modules.get("torch.serialization"), "add_safe_globals", None):
        allow([restore])


class Wrapper:
    """A base of whatever `symbolic_translate` returns. A copy wraps a copy of the original."""

    __slots__ = ()

    # Annotations here would hide those of what is wrapped.
    if TYPE_CHECKING:
        _sot_target = cast("Any", None)
        _sot_options = Options()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        allow_safe_loading()
        options = self._sot_options
        return restore, (self._sot_target, *options[:3], options.plain_specs())

    def __copy__(self) -> Any:
        return translate(copy.copy(self._sot_target), **self._sot_options._asdict())

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        target = copy.deepcopy(self._sot_target, memo)
        # Copying the target copies this too, if the target refers back to it.
        if id(self) in memo:
            return memo[id(self)]
        return translate(target, **self._sot_options._asdict())
