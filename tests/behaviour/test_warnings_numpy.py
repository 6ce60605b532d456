"""A warning comes once, from the line and module that eager code names."""

import types
import warnings

import numpy as np
import pytest

import sot
from tests.support.harness import assert_compiled

SOURCE = """
import numpy as np

def writes(x):
    y = x * 2 + 1
    y /= x
    x /= x
    return y

def from_python(x):
    y = np.nanmean(np.where(x == 0, np.nan, x))
    return np.log(x) + y

def casts(x):
    y = x - 1
    x[:] = x * 1j
    return np.sqrt(y)
"""


def warnings_of(function, x):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(x)
    return [(each.filename, each.lineno, str(each.message)) for each in caught]


@pytest.fixture
def library():
    module = types.ModuleType("library")
    exec(compile(SOURCE, "library.py", "exec"), vars(module))
    return module


@pytest.mark.parametrize("name", ["writes", "from_python", "casts"])
def test_each_warning_comes_once_from_its_line(library, name):
    function = getattr(library, name)
    translated = sot.symbolic_translate(function)
    assert {file for file, *_ in warnings_of(function, np.zeros(3))} == {"library.py"}
    for make in [np.ones] * 3 + [np.zeros] * 4 + [np.ones]:
        assert warnings_of(translated, make(3)) == warnings_of(function, make(3))
    assert_compiled(translated)


@pytest.mark.parametrize("name", ["writes", "from_python", "casts"])
def test_a_filter_by_module_matches(library, name):
    translated = sot.symbolic_translate(getattr(library, name))
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", module="library")
        for make in [np.ones] * 3 + [np.zeros] * 3:
            translated(make(3))
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        translated(np.zeros(3))
