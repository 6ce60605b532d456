"""The planted faults keep up with the engine's source."""

import pytest

from tools.fuzz.planted import FAULTS, ROOT


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.switch)
def test_each_fault_has_its_place(fault):
    assert fault.switch in fault.plant((ROOT / fault.file).read_text())


def test_a_fault_without_a_place_is_an_error():
    with pytest.raises(ValueError, match="once"):
        FAULTS[0].plant("int main() {}")
