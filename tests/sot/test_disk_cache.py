"""Kernels that one process compiled serve the next."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np
import sot

def f(x):
    return np.sin(x * 2) + 1

g = sot.symbolic_translate(f)
x = np.linspace(0, 1, 100)
for _ in range(4):
    np.testing.assert_allclose(g(x), f(x), rtol=1e-14)
"""


def run(folder, **variables):
    """Return the inode of each entry, which changes when it is written again."""
    environment = {**os.environ, "SOT_CACHE_DIR": str(folder), **variables}
    environment = {name: value for name, value in environment.items() if value is not None}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
    return {path: path.stat().st_ino for path in folder.iterdir()}


def test_entries_are_reused_and_repaired(tmp_path):
    entries = run(tmp_path)
    assert entries
    assert run(tmp_path) == entries
    sizes = {path: path.stat().st_size for path in entries}
    for path, size in sizes.items():
        os.truncate(path, size // 2)
    assert {path: path.stat().st_size for path in run(tmp_path)} == sizes


def test_the_default_is_in_the_users_cache(tmp_path):
    assert run(tmp_path / "sot" / "kernels", SOT_CACHE_DIR=None, XDG_CACHE_HOME=str(tmp_path))
