import gc
import sys

import pytest


@pytest.fixture
def eager_switching():
    """Make threads take turns at nearly every chance."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def no_collector():
    """Leave objects to their reference counts."""
    gc.disable()
    yield
    gc.enable()
