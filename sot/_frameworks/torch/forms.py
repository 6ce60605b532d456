"""The forms of PyTorch's elementwise calls: `out=`, in place, on lists, and as operators."""

from typing import Any

from sot._core import Builder, Value
from sot._frameworks.lowering import values
from sot._frameworks.lowering.values import Lowerings, need
from sot._frameworks.tables import Lower, renamed
from sot._frameworks.torch.pointwise import POINTWISE, divide_operator

FORMS = Lowerings()

_OPERATORS = renamed("""
    abs neg add sub mul pow truediv=div floordiv=floor_divide mod=remainder lt le gt ge eq ne
    and=bitwise_and or=bitwise_or xor=bitwise_xor invert=bitwise_not
    lshift=bitwise_left_shift rshift=bitwise_right_shift
""")
#: The keyword under which the pointwise form takes the list form's last positional argument.
_FOREACH_KEYWORDS = {"addcmul": "value", "addcdiv": "value"}


def _foreach(lower: Lower, keyword: str | None, in_place: bool) -> Lower:
    def lower_each(b: Builder, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        need(isinstance(tensors, tuple | list), "a number in place of a list")
        if keyword and len(args) == 3:
            # A tensor here would hold one scalar for each item.
            kwargs = {keyword: args[-1]}
            values.need_numbers(args[-1])
            args = args[:-1]

        def item(argument: Any, index: int) -> Any:
            return argument[index] if isinstance(argument, tuple | list) else argument

        results = [
            lower(b, x, *(item(a, i) for a in args), **{k: item(v, i) for k, v in kwargs.items()})
            for i, x in enumerate(tensors)
        ]
        return tensors if in_place else results

    return lower_each


def _scale_item(b: Builder, x: Value, other: Any) -> Any:
    """Unlike `mul_`, the list form on the CPU rounds a number to a half before it multiplies."""
    if values.is_half(x.dtype) and not b.is_cuda:
        need(isinstance(other, Value) and other.ndim > 0, "halves times a scalar")
    return FORMS["mul_"](b, x, other)


def _derive_pointwise_forms() -> None:
    for name, lower in POINTWISE.items():
        update, keyword = values.in_place(lower), _FOREACH_KEYWORDS.get(name)
        FORMS[name] = values.with_out(lower)
        FORMS[f"{name}_"] = update
        FORMS[f"_foreach_{name}"] = _foreach(lower, keyword, in_place=False)
        FORMS[f"_foreach_{name}_"] = _foreach(update, keyword, in_place=True)
    FORMS["_foreach_mul_"] = _foreach(_scale_item, None, in_place=True)
    for method, name in _OPERATORS.items():
        lower = divide_operator if method == "truediv" else POINTWISE[name]
        FORMS[f"__{method}__"] = lower
        FORMS[f"__r{method}__"] = values.reflected(lower)
        FORMS[f"__i{method}__"] = FORMS[f"{name}_"]
    for name in ("erf", "erfc", "exp2", "expm1", "log1p"):
        FORMS[f"special_{name}"] = FORMS[name]
    FORMS["special_expit"] = FORMS["sigmoid"]


_derive_pointwise_forms()
