from collections.abc import Callable
from types import CodeType
from typing import Any, Literal, Self

from sot._events import RawEvent
from sot._frameworks.rows import Framework

class Translated:
    __wrapped__: Any
    def __new__(
        cls,
        target: Callable[..., Any],
        check_inputs: Callable[..., list[tuple[Any, int]]] | None,
        training: bool,
        native: bool,
        strict: bool,
        translate_all: bool,
        /,
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def register_framework(framework: Framework, /) -> None: ...
def skip_code(code: CodeType, /) -> None: ...
def counts(function: Translated, /) -> dict[str, int]: ...
def events(function: Translated, /) -> list[RawEvent]: ...
def programs(function: Translated, /) -> list[tuple[CodeType, int, int, int, str, list[str]]]: ...
def force_exits(
    function: Translated, kind: Literal["break", "hand back"], period: int, /
) -> None: ...
