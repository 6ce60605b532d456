"""A new virtual environment, in which sot is installed and used."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

_SIMULATION = """
import sys

import numpy as np


def step(x):
    return np.tanh(x * 0.5 + 0.25) * 0.9 + x * 0.1


x = np.linspace(-1, 1, 4096)
for _ in range(2000):
    x = step(x)
print(f"{x.sum():.6f}", "sot" in sys.modules)
"""

_BESIDE_NUMBA = """
import {}, {}
import numpy as np

x = np.arange(1000.0)
function = lambda x: np.sqrt(x * x + 1).sum()
theirs, ours = numba.njit(function), sot.symbolic_translate(function)
for _ in range(3):
    assert np.isclose(theirs(x), function(x)) and np.isclose(ours(x), function(x))
assert sot.stats(ours).kernels > 0 and theirs.signatures
"""


class CheckError(Exception):
    """A package is not as it should be."""


def _without_checkout() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "SOT_"))}


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Return what a command prints. If it fails, the error has all of its output."""
    done = subprocess.run(
        command,
        cwd=cwd or tempfile.gettempdir(),
        env=env or _without_checkout(),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise CheckError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def pip(python: str | Path, *arguments: str | Path, **variables: str) -> None:
    """Run an interpreter's pip, which builds a source in isolation, as it does for a user."""
    run(python, "-m", "pip", *arguments, env=_without_checkout() | variables)


def _compare_simulations(*outputs: str) -> None:
    if len({output.split()[0] for output in outputs}) != 1:
        raise CheckError(f"the simulation's results differ: {''.join(outputs)}")


class Environment:
    """Its programs see neither the checkout nor any compiler."""

    def __init__(self, folder: Path, python: str | Path) -> None:
        run(python, "-m", "venv", "--without-pip", folder)
        self._folder, self._base = folder, python
        (self.packages,) = folder.glob("lib/python*/site-packages")

    def install(self, requirement: str | Path) -> None:
        pip(
            self._base,
            "--python",
            self._folder / "bin/python",
            "install",
            "--no-compile",
            requirement,
        )

    def _use(self, *command: str, compiles: bool, **variables: str) -> str:
        """Run a program. Kernels in a new cache show that it was translated."""
        with tempfile.TemporaryDirectory() as cache:
            variables |= {"PATH": str(self._folder / "bin"), "SOT_CACHE_DIR": cache}
            output = run(*command, cwd=self._folder, env=variables)
            if any(path.is_file() for path in Path(cache).rglob("*")) != compiles:
                raise CheckError(
                    f"`{' '.join(command)}` compiled {'no' if compiles else 'a'} kernel"
                )
        return output

    def try_out(self, demo: Path) -> None:
        """Run the demo, the `sot` command and the global flag."""
        shutil.copy(demo, self._folder / "demo.py")
        self._use("python", "demo.py", compiles=True)
        self._use("sot", "--version", compiles=False)

        (self._folder / "simulation.py").write_text(_SIMULATION)
        plain = self._use("python", "simulation.py", compiles=False)
        if plain.split()[1] != "False":
            raise CheckError("sot was imported although SOT_ENABLE is unset")
        flagged = self._use("python", "simulation.py", compiles=True, SOT_ENABLE="1")
        launched = self._use("sot", "run", "simulation.py", compiles=True)
        _compare_simulations(plain, flagged, launched)

    def try_on_glibc(self, release: tuple[int, int], loader: list[str]) -> None:
        """Run the programs of `try_out` again, through the dynamic loader of another glibc."""
        python = *loader, str(self._folder / "bin/python")
        asked = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'), end='')"
        found = self._use(*python, "-c", asked, compiles=False)
        if found != "glibc {}.{}".format(*release):
            raise CheckError(f"{loader[0]} loads {found}")
        # Lazy binding would find a missing symbol only if it were called.
        self._use(*python, "demo.py", compiles=True, LD_BIND_NOW="1")
        _compare_simulations(
            self._use(*python, "simulation.py", compiles=False),
            self._use(*python, "simulation.py", compiles=True, SOT_ENABLE="1"),
        )

    def try_beside_numba(self) -> None:
        """Compile with both copies of LLVM in one process, whichever is loaded first."""
        self.install("numba")
        for order in (("numba", "sot"), ("sot", "numba")):
            (self._folder / "beside.py").write_text(_BESIDE_NUMBA.format(*order))
            self._use("python", "beside.py", compiles=True)
