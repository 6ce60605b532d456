"""Build wheels and an sdist into dist/, and try them and a git install in clean environments."""

from __future__ import annotations

import argparse
import functools
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tools.package import conda, contents
from tools.package.environment import CheckError, Environment, pip, run

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "tools/examples/option_prices.py"
KINDS = ("wheel", "sdist", "git")
PLATFORM = "manylinux_{}_{}_x86_64".format(*conda.GLIBC)
MAX_WHEEL_BYTES = 20_000_000


def copy_checkout(folder: Path) -> list[str]:
    """Make a repository of the files as they are now, committed or not. Returns their names."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    names = [name for name in listed.split("\0") if (ROOT / name).is_file()]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)
    author = ["-c", "user.name=sot", "-c", "user.email=sot@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "--all"], [*author, "commit", "--no-verify", "-m", "Copy"]):
        run("git", *command, cwd=folder)
    return names


class Packager:
    """Builds, installs and tries each kind of package. Those methods return what they installed."""

    def __init__(self, scratch: Path, options: argparse.Namespace) -> None:
        self._scratch, self._options = scratch, options
        self._source = scratch / "source"
        self._names = copy_checkout(self._source)

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _try(self, requirement: str | Path, python: str | Path = sys.executable) -> Environment:
        environment = Environment(self._folder(), python)
        environment.install(requirement)
        contents.check(environment.packages, self._names)
        environment.try_out(DEMO)
        return environment

    def _keep(self, package: Path) -> str:
        if not self._options.unoptimised:
            (ROOT / "dist").mkdir(exist_ok=True)
            shutil.copy(package, ROOT / "dist")
        return f"{package.name} ({package.stat().st_size / 1e6:.1f} MB)"

    def _build_wheel(self, toolchain: conda.Toolchain, python: Path) -> Path:
        built, tagged, variables = self._folder(), self._folder(), toolchain.variables()
        if self._options.unoptimised:
            variables["CMAKE_BUILD_TYPE"] = "None"
        pip(python, "wheel", "--no-deps", "--wheel-dir", built, self._source, **variables)
        # This fails if a symbol is newer than the tag allows.
        options = "--strip", "--plat", PLATFORM, "--only-plat", "--wheel-dir", str(tagged)
        run(sys.executable, "-m", "auditwheel", "repair", *options, *built.iterdir())
        (wheel,) = tagged.iterdir()
        if wheel.stat().st_size >= MAX_WHEEL_BYTES:
            raise CheckError(f"{wheel.name} has {wheel.stat().st_size:,} bytes")
        return wheel

    def wheel(self, version: str) -> str:
        toolchain = conda.Toolchain(self._options.cache)
        python = conda.python(self._options.cache, version)
        wheel = self._build_wheel(toolchain, python)
        environment = self._try(wheel, python)
        contents.check_portable(environment.packages, conda.GLIBC)
        environment.try_on_glibc(conda.GLIBC, toolchain.loader(python))
        # Numba comes late to each new Python.
        if version == "{}.{}".format(*sys.version_info):
            environment.try_beside_numba()
        return self._keep(wheel)

    def sdist(self) -> str:
        built = self._folder()
        options = "--no-isolation", "--skip-dependency-check", "--sdist", "--outdir", str(built)
        run(sys.executable, "-m", "build", *options, self._source)
        (sdist,) = built.iterdir()
        self._try(sdist)
        return self._keep(sdist)

    def git(self) -> str:
        self._try(f"git+{self._source.as_uri()}")
        return "git+file://..."


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev package", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument(
        "--unoptimised", action="store_true", help="build wheels at -O0, and leave dist/ alone"
    )
    # tools/dev gives these two.
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--pythons", type=str.split, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sot-package-") as scratch:
        try:
            packager = Packager(Path(scratch), options)
            wheels = [functools.partial(packager.wheel, version) for version in options.pythons]
            jobs: dict[str, Sequence[Callable[[], str]]]
            jobs = {"wheel": wheels, "sdist": [packager.sdist], "git": [packager.git]}
            for kind in dict.fromkeys(options.only):
                for job in jobs[kind]:
                    start = time.monotonic()
                    print(f"{job()} passed in {time.monotonic() - start:.0f} s", flush=True)
        except CheckError as error:
            print(f"tools/dev package: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
