import pytest

from sot._frameworks.lowering.values import Lowerings


def test_a_name_has_one_lowering():
    table = Lowerings()
    first = table.define("sum total")(lambda b, x: x)
    with pytest.raises(ValueError, match="'total' already has a lowering"):
        table.define("total")(lambda b, x: -x)
    assert table == {"sum": first, "total": first}
