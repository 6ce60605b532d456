"""What all wrappers have in common: a copy or a pickle wraps a copy of the original."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

from sot._input_spec import InputSpec
from sot._wrapper.options import Options

#: `symbolic_translate`, which sets this. It lies above, since it knows every kind of wrapper.
translate: Any = None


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
    """A base of whatever `symbolic_translate` returns."""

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
        return (
            memo[id(self)] if id(self) in memo else translate(target, **self._sot_options._asdict())
        )
