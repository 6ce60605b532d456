"""What the frameworks' own tracers need, to see through a translated callable."""

import builtins
import sys
import types
from collections.abc import Callable
from typing import Any

#: Dynamo traces the function that it finds under this name in a callable's own attributes.
INLINE = "_torchdynamo_inline"
#: Paddle applies a function's decorators again as it converts it, and converts those without this.
CONVERTED = "__already_d2s"

#: A module, and its function that tells whether it is recording calls.
_PROBES = (
    ("torch._C", "_is_tracing"),
    ("torch.compiler", "is_compiling"),
    ("torch.fx._symbolic_trace", "is_fx_symbolic_tracing"),
    ("paddle.base.dygraph.base", "in_to_static_mode"),
)


def is_tracing() -> bool:
    """Tell whether a framework is recording calls. The engine asks before it records itself."""
    for module, name in _PROBES:
        probe = getattr(sys.modules[module], name, None) if module in sys.modules else None
        if probe is not None and probe():
            return True
    return False


def is_dynamo_reading() -> bool:
    """Tell whether Dynamo is interpreting the caller."""
    return "torch" in sys.modules and bool(sys.modules["torch"].compiler.is_dynamo_compiling())


#: Each copy of the two functions below has its own.
_target: Any = None


def _call(*args: Any, **kwargs: Any) -> Any:
    return _target(*args, **kwargs)


def _call_without_gradients(*args: Any, **kwargs: Any) -> Any:
    import torch

    with torch.no_grad():
        return _target(*args, **kwargs)


def trampoline(target: Callable[..., Any], training: bool) -> Callable[..., Any]:
    """Make the function that Dynamo traces in place of a wrapper.

    Dynamo would look for that function's defaults and closure in the wrapper, so it has none. It
    tells functions apart by their code objects, so each has its own.
    """
    code = (_call if training else _call_without_gradients).__code__
    scope = {"_target": target, "__builtins__": vars(builtins)}
    return types.FunctionType(code.replace(co_filename="<translated>"), scope)
