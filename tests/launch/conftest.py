import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import sot
from sot import _switch

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def translated():
    """Turn the switch on. Gives a function that lists the stats of what it has translated."""
    sot.enable()
    yield lambda: {g.__qualname__.split("<locals>.")[-1]: sot.stats(g) for g in _switch._translated}
    sot.disable()


class Folder:
    """Runs commands in a temporary folder."""

    def __init__(self, path):
        self.path = path

    def write(self, name, source):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(source))

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def start(self, *arguments, variables=(), **options):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **dict(variables)}
        environment.pop("PYTHONUNBUFFERED", None)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, *arguments], cwd=self.path, env=environment, **(pipes | options)
        )

    def python(self, *arguments, given="", **variables):
        """Return the exit status, the output and the errors."""
        with self.start(*arguments, variables=variables) as process:
            output, errors = process.communicate(given.encode(), timeout=300)
        return process.returncode, output.decode(), errors.decode()

    def sot(self, *arguments, **options):
        return self.python("-m", "sot", *arguments, **options)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
