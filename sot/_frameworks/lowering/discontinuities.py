"""The calls that turn the last bit of a float into another answer, by their names in any framework.

What they read must have the framework's own bits; see `opcode/native/exactness.h`. A call that
makes only integers or bools from floats counts too, unless it is listed here as ordering them.
"""

import enum
import types
from collections.abc import Sequence
from typing import Any


class Use(enum.IntFlag):
    """How a call uses its float operands."""

    #: Its result jumps, even where it is a float.
    JUMPS = 1
    #: It orders them, which only a near tie can change. The order of complex numbers jumps, since
    #: it tests their real parts for equality.
    ORDERS = 2
    #: It takes only the dtype or the sizes of the first, or of the others.
    SKIPS_FIRST = 4
    SKIPS_OTHERS = 8
    #: It classifies them, or compares them with a tolerance.
    CLASSIFIES = 16


_JUMPING = """
    around ceil fix floor frac modf rint round trunc
    divmod floor_divide floordiv fmod ifloordiv imod mod rdivmod remainder rfloordiv rmod unwrap
    copysign heaviside sgn sign
    histc histogram histogram2d intersect1d mode setdiff1d union1d unique unique2
    unique_consecutive unique_dim
"""
_ORDERING = """
    ge greater greater_equal greater_than gt le less less_equal less_than lt
    argmax argmin argpartition argsort lexsort nanargmax nanargmin
"""
_CLASSIFYING = "allclose isclose isfinite isinf isnan isneginf isposinf isreal numel shape shape64"
_USES = {
    **dict.fromkeys(_JUMPING.split(), Use.JUMPS),
    **dict.fromkeys(_ORDERING.split(), Use.ORDERS),
    **dict.fromkeys(_CLASSIFYING.split(), Use.CLASSIFIES),
    **dict.fromkeys(("expand_as", "reshape_as", "to", "type_as", "view_as"), Use.SKIPS_OTHERS),
}
#: These give Python values, so they are graph breaks.
_JUMPING_BREAKS = "bool ceil divmod equal floor int is_integer is_nonzero modf round trunc"
_C_CALLABLES = (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


def _name(function: Any) -> str:
    return str(getattr(function, "__name__", "")).strip("_").removeprefix("foreach_")


def use_of(function: Any, keywords: Sequence[str] | None) -> Use:
    """Classify the callable of a spec."""
    name = _name(function)
    if name.endswith("_like") or name.startswith("new_"):
        return Use.SKIPS_FIRST
    return Use.JUMPS if "rounding_mode" in (keywords or ()) else _USES.get(name, Use(0))


def calls_jump(stack: Sequence[Any]) -> bool:
    """Tell from the constants on a frame's value stack whether one of its pending calls jumps."""
    names = [_name(x) for x in stack if type(x) in _C_CALLABLES or x is int or x is bool]
    # `round(loss.item(), 4)` is for display, and must not cost a whole model its native code.
    pending = [name for name in names[:-1] if name != "round"] + names[-1:]
    return any(name in _JUMPING_BREAKS.split() for name in pending)
