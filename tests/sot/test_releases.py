"""Releases that are older than the adapters."""

import re
import tomllib

import pytest

from sot._frameworks import OLDEST
from tests.support.processes import ROOT, run_script

SCRIPT = """
    import warnings
    import numpy as np
    import sot

    def f(x):
        return np.tanh(x) * 2 + 1

    np.__version__ = {version!r}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for g in map(sot.symbolic_translate, (f, lambda x: f(x))):
            assert all((g(np.ones(100)) - f(np.ones(100))).max() < 1e-15 for _ in range(3))
    print(sot.stats(g).native_ops, *(warning.message for warning in caught))
"""


@pytest.mark.parametrize(
    ("version", "output"),
    [
        ("1.26.4", "0 sot needs numpy 2.0 or later; calls of numpy 1.26.4 run eagerly"),
        ("2.0.0rc1", "3"),
        ("10.1.0.dev0+git1", "3"),
        ("0.0.0", "3"),
    ],
)
def test_an_old_release_warns_once_and_runs_eagerly(version, output):
    assert run_script(SCRIPT.format(version=version)) == f"{output}\n"


def test_the_package_asks_for_the_same_releases_and_tests_them():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]

    def releases(*requirements):
        found = re.findall(r"(numpy|torch|paddle)[>=]=(\d+)\.(\d+)", " ".join(requirements))
        return {name: (int(major), int(minor)) for name, major, minor in found}

    assert releases(*project["dependencies"], *extras["torch"], *extras["paddle"]) == OLDEST
    assert releases(*extras["oldest"]) == {name: OLDEST[name] for name in ("numpy", "torch")}
