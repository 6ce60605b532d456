"""Tells a call that a lowering's signature does not take from a fault, once it has failed."""

import dis
import re
import traceback

from sot._core import Number, Size

_KEYWORD = re.compile(r"\(\) got (?:an unexpected keyword|multiple values for) argument '(\w+)'")
_MISSING = re.compile(r"\(\) missing \d+ required")
_SURPLUS = re.compile(r"\(\) takes .*?(\d+) positional arguments? but (\d+)")
#: The frameworks' names for the tensors that lowerings take by position.
_OPERANDS = "a arr array arrays b input m mat1 mat2 other self tensors vec x x1 x2 y"


def _is_forwarding(error: BaseException) -> bool:
    """Tell whether the error arose in the engine's own call, or in a wrapper's `f(*args)`."""
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    return (
        not place or dis.opname[place.tb_frame.f_code.co_code[place.tb_lasti]] == "CALL_FUNCTION_EX"
    )


def _mismatch(error: BaseException) -> str | None:
    # NumPy makes an array of any argument.
    if isinstance(error, AttributeError) and error.name in ("dtype", "ndim", "shape"):
        kind = "number" if isinstance(error.obj, Number | Size) else type(error.obj).__name__
        return f"a Python {kind} in place of a tensor"
    if isinstance(error, TypeError) and _is_forwarding(error):
        if found := _KEYWORD.search(str(error)):
            manner = ", passed by keyword" if found[1] in _OPERANDS.split() else ""
            return f"the argument {found[1]!r}{manner}"
        if _MISSING.search(str(error)):
            return "an argument that is left out, or passed by keyword"
        if found := _SURPLUS.search(str(error)):
            return f"the last {int(found[2]) - int(found[1])} of its positional arguments"
    return None


def diagnose(error: BaseException) -> tuple[str, bool]:
    """Return what to say of an error other than `Unsupported`, and whether it is a fault."""
    if reason := _mismatch(error):
        return reason, False
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    place = "".join(f" at {code.co_filename}:{line}" for code, line in places[-1:])
    return f"{type(error).__name__} in a lowering{place}: {error}", True
