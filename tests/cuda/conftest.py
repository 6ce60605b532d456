import pytest

from tests.support import devices


@pytest.fixture
def device():
    """The device of this run."""
    if devices.chosen.name == "fibers":
        devices.chosen.claim()
    return devices.chosen


@pytest.fixture
def fibers(device):
    if device.name != "fibers":
        pytest.skip("it asks the stand-in driver")
    return device


@pytest.fixture
def gpu(device):
    if device.name != "cuda":
        pytest.skip("it needs a GPU")
    return device
